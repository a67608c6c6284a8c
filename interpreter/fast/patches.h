#pragma once

#include "interpreter/fast/simd/simd.h"
#include "interpreter/fast/thread_pool.h"
#include "interpreter/kernel_call.h"
#include "ir/graph.h"

namespace circlet::fast {

/// The patch under each placement of an operator's window. Nothing is copied, unless the images need a border.
class ImagePatches {
 public:
  /// Declines a window so wide that the border could dwarf the images.
  static bool suit(const Node& node);

  ImagePatches(const KernelCall& call, const Tensor& images, float border, ThreadPool& threads);

  Patches all() const { return {images_.data(), rows_, runs_, run_length_}; }

 private:
  TypedTensor<float> images_;
  Ints rows_, runs_;
  int64_t run_length_;
};

}  // namespace circlet::fast
