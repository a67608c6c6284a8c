#pragma once

#include "ir/types/tensor.h"

namespace circlet {

/// How far a language model's predictions of the next token are from those of an exact one.
class Predictions {
 public:
  /// Both have the logits of one token in each row, and the same extents.
  void add(const Tensor& exact, const Tensor& actual);

  int64_t tokens() const { return tokens_; }
  /// The mean Kullback-Leibler divergence from the exact distribution, in nats.
  double divergence() const { return divergences_ / static_cast<double>(tokens_); }
  /// The share of the rows in which both find the same token the likeliest.
  double agreement() const { return static_cast<double>(agreements_) / static_cast<double>(tokens_); }

 private:
  int64_t tokens_ = 0, agreements_ = 0;
  double divergences_ = 0;
};

}  // namespace circlet
