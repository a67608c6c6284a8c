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

  void write_bytes(const RescaleTask& task) const { loops_.rescale_sums(scales_, task); }
  /// The task has the sums of the low bytes of int16, and `high` those of the high ones.
  void write_int16(const RescaleTask& task, Rows<const int32_t> high) const;
  /// For all of y, from whole numbers that started from zero.
  void write_bytes(const TypedTensor<float>& sums, const Tensor& y, ThreadPool& threads) const;

 private:
  Simd loops_ = simd();
  integer::Rescaling rescale_;
  Ints bias_;
  std::vector<int32_t> starts_;
  ColumnScales scales_;
};

/// An element for each column, whether or not the node has a constant bias.
Ints bias_of(const Node& node);

}  // namespace circlet::fast
