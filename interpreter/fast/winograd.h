#pragma once

#include "interpreter/fast/gemm.h"
#include "ir/graph.h"

namespace circlet::fast {

/// The int32 sums of a quantized 3x3 convolution by Winograd's method. They are exact.
class IntegerWinograd {
 public:
  /// `filters` are the weights less their zero points. Nothing if the method would be slower, or could overflow.
  static std::optional<IntegerWinograd> of(const Node& node, const std::function<Tensor()>& filters,
                                           ThreadPool& threads);

  /// `pairs` are the images less their zero point, as pairs of int16.
  Tensor sums(const KernelCall& call, const Tensor& pairs, const int32_t* bias, ThreadPool& threads) const;

 private:
  explicit IntegerWinograd(PackedMatrices filters) : filters_(std::move(filters)) {}

  PackedMatrices filters_;
};

}  // namespace circlet::fast
