#pragma once

#include <map>
#include <memory>
#include <vector>

#include "interpreter/fast/thread_pool.h"
#include "interpreter/memory.h"
#include "ir/graph.h"
#include "quantize/recipe.h"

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
  /// A grouped or depthwise convolution has the patch of each group in turn, and no block lies across two of them.
  int64_t groups = 1;

  int64_t depth() const { return std::ssize(sums) / groups; }
  std::vector<float> mean_squares() const;
  /// Those of the input once each of its channels is divided by a factor. A group must have one channel.
  InputMoments divided_by(std::span<const float> factors) const;
};

/// By the name of a layer's result. Layers that read the same vectors, or the same weights, share theirs.
using LayerMoments = std::map<std::string, std::shared_ptr<const InputMoments>>;

/// Gathers them for the layers among some nodes.
class MomentsObserver {
 public:
  MomentsObserver(const std::vector<const Node*>& nodes, const Recipe& recipe);

  bool empty() const { return layers_.empty(); }
  bool observes(const Node& layer) const { return gathered_.contains(&layer); }
  void add(const Value& value, const Tensor& tensor);
  /// Of the layers that have seen any vector.
  LayerMoments moments() const;

 private:
  const Recipe& recipe_;
  LayerMoments layers_;
  /// Under each layer whose vectors they take in.
  std::map<const Node*, std::shared_ptr<InputMoments>> gathered_;
  fast::ThreadPool threads_;
  MemoryPool memory_;
};

}  // namespace circlet::quantizer
