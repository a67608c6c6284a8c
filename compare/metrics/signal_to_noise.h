#pragma once

#include <span>

#include "ir/types/tensor.h"

namespace circlet {

/// The energy of some exact values, and that of the error in them.
struct SignalToNoise {
  double signal = 0, noise = 0;

  /// An element that is infinite in both is left out.
  void add(std::span<const float> exact, std::span<const float> actual);
  void add(const Tensor& exact, const Tensor& actual);
  /// The SQNR, in which 6 dB halve the error. It is at most 200, which stands for no error.
  double decibels() const;
};

}  // namespace circlet
