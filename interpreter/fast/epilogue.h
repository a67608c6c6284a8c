#pragma once

#include "interpreter/fast/simd/simd.h"
#include "interpreter/fast/thread_pool.h"
#include "interpreter/integer/kernels.h"

namespace circlet::fast {

/// The last step of a quantized layer: what its columns add to their sums, and how those become codes.
class Epilogue {
 public:
  /// `bias` has an element for each column.
  Epilogue(const Node& node, Ints bias);

  /// What int32 sums start from, on to the end of the last panel.
  const int32_t* starts() const { return starts_.data(); }

  /// For the columns from `left` on, which is where `sums` and `y` begin.
  void write_bytes(Rows<const int32_t> sums, Rows<std::byte> y, int64_t rows, int64_t left, int64_t columns) const;
  /// The same from the sums of the low and the high bytes of int16.
  void write_int16(Rows<const int32_t> low, Rows<const int32_t> high, Rows<std::byte> y, int64_t rows, int64_t left,
                   int64_t columns) const;
  /// For all of y, from whole numbers that started from zero.
  void write_bytes(const TypedTensor<float>& sums, const Tensor& y, ThreadPool& threads) const;

 private:
  Simd loops_ = simd();
  integer::Rescaling rescale_;
  Ints bias_;
  std::vector<int32_t> starts_, mantissas_, exponents_;
  std::vector<double> factors_;
  int32_t max_exponent_;
};

/// An element for each column, whether or not the node has a constant bias.
Ints bias_of(const Node& node);

}  // namespace circlet::fast
