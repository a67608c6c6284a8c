#pragma once

#include <map>
#include <memory>
#include <vector>

#include "interpreter/fast/thread_pool.h"
#include "ir/graph.h"

namespace circlet::quantizer {

/// The first two moments of the vectors that a layer multiplies by its weights: rows of its input, or patches.
struct InputMoments {
  /// Some neighbouring elements of the vectors. Products are kept only within a block, which bounds time and memory.
  struct Block {
    int64_t first, size;
    /// The lower triangle, row by row.
    std::vector<float> products;

    float product(int64_t i, int64_t j) const { return i < j ? product(j, i) : products[i * (i + 1) / 2 + j]; }
  };

  std::vector<double> sums;
  std::vector<Block> blocks;
  int64_t count = 0;

  std::vector<float> mean_squares() const;
};

/// Gathers them for each FULLY_CONNECTED and CONV_2D of a graph.
class MomentsObserver {
 public:
  MomentsObserver(const Graph& graph, int threads);

  void observe(const Value& value, const Tensor& tensor);
  /// Null for a node that has none.
  const InputMoments* of(const Node& layer) const;

 private:
  /// Layers that read the same vectors share an entry, under the first of them.
  std::map<const Node*, const Node*> owners_;
  std::map<const Node*, InputMoments> moments_;
  fast::ThreadPool threads_;
};

}  // namespace circlet::quantizer
