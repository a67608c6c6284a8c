#pragma once

#include "interpreter/call.h"
#include "interpreter/fast/simd.h"
#include "interpreter/fast/thread_pool.h"
#include "ir/graph.h"

namespace circlet::fast {

/// The patch under each placement of an operator's window. Nothing is copied, unless the images need a border.
class ImagePatches {
 public:
  /// Declines a window so wide that the border could dwarf the images.
  static bool suit(const Node& node);

  ImagePatches(const Call& call, float border, ThreadPool& threads);

  Patches all() const { return {images_.data(), rows_, runs_, run_length_}; }

 private:
  Array<float> images_;
  Ints rows_, runs_;
  int64_t run_length_;
};

}  // namespace circlet::fast
