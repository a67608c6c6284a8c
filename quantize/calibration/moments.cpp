#include "quantize/calibration/moments.h"

#include <algorithm>

#include "interpreter/fast/gemm.h"
#include "interpreter/reference/sliding.h"
#include "ir/ops/window.h"
#include "support/host.h"

namespace circlet::quantizer {
namespace {

bool has_moments(const Node& node) {
  if (!weights_spec(node.op)) return false;
  const Value &input = *node.inputs[input_operand(node.op)], &weights = *node.inputs[1];
  return weights.constant && weights.constant->size() > 0 && input.type.dtype == DType::F32 &&
         (node.op == Op::FullyConnected || input.type.shape[3].is_static()) &&
         (node.op != Op::TransposeConv || node.output()->type.shape.is_static());
}

int64_t groups_of(const Node& layer) {
  if (layer.op == Op::FullyConnected || layer.op == Op::TransposeConv) return 1;
  return layer.inputs[0]->type.shape[3].value() / (layer.op == Op::Conv2D ? layer.inputs[1]->type.shape[3].value() : 1);
}

/// Of the vectors of all groups together.
int64_t depth_of(const Node& layer) {
  const Constant& weights = *layer.inputs[1]->constant;
  return weights.size() / weights.extents()[weights_spec(layer.op)->output_axis] * groups_of(layer);
}

/// Spreads so many `rows` over those that are `available`, and differently each time that `seen` has grown.
int64_t picked_row(int64_t row, int64_t rows, int64_t available, int64_t seen) {
  const auto jitter = static_cast<int64_t>(static_cast<uint64_t>(seen + row) * 0x9e3779b97f4a7c15 >> 40);
  return row * available / rows + jitter % (available / rows);
}

/// The window of a TRANSPOSE_CONV slides over its result, and puts each pixel of its input into several patches.
Tensor transposed_patches(const Node& layer, const Tensor& input, int64_t max_rows, int64_t seen) {
  const Ints result = layer.output()->type.shape.extents();
  const int64_t available = result[0] * result[1] * result[2], rows = std::min(available, max_rows);
  const int64_t depth = depth_of(layer), channels = input.extents()[3];
  Ints row_of(available, -1);
  for (int64_t row = 0; row < rows; ++row) row_of[picked_row(row, rows, available, seen)] = row;
  Tensor patches = Tensor::filled(DType::F32, {rows, depth}, 0);
  const Sliding sliding(layer.view(), result, input.extents());
  for (int64_t from = 0; from < sliding.placements(); ++from) {
    sliding.for_each_tap(from, [&](int64_t tap, int64_t pixel) {
      if (row_of[pixel] < 0) return;
      std::copy_n(&input.as<float>()[from * channels], channels,
                  &patches.as<float>()[row_of[pixel] * depth + tap * channels]);
    });
  }
  return patches;
}

/// [rows, depth]. Of many rows it picks some.
Tensor vectors_of(const Node& layer, const Tensor& input, int64_t max_rows, int64_t seen) {
  if (layer.op == Op::TransposeConv) return transposed_patches(layer, input, max_rows, seen);
  const int64_t depth = depth_of(layer);
  std::optional<Sliding> sliding;
  if (layer.op != Op::FullyConnected) {
    Ints placements = input.extents();
    for (int64_t axis = 1; const Window& window : windows_of(layer.view())) {
      placements[axis] = window.placements(placements[axis], layer.attributes[attr::padding]).value();
      ++axis;
    }
    sliding.emplace(layer.view(), input.extents(), placements);
  }
  const int64_t available = sliding ? sliding->placements() : input.size() / depth,
                rows = std::min(available, max_rows);
  if (!sliding && rows == available) return input.reshaped({rows, depth});
  const int64_t groups = groups_of(layer), run = sliding ? input.extents()[3] / groups : depth;
  Tensor vectors = Tensor::filled(DType::F32, {rows, depth}, 0);
  for (int64_t row = 0; row < rows; ++row) {
    const auto copy = [&](int64_t tap, int64_t pixel) {
      const float* from = &input.as<float>()[pixel * run * groups];
      float* to = &vectors.as<float>()[row * depth + tap * run];
      for (int64_t group = 0; group < groups; ++group)
        std::copy_n(from + group * run, run, to + group * (depth / groups));
    };
    if (const int64_t picked = picked_row(row, rows, available, seen); sliding) {
      sliding->for_each_tap(picked, copy);
    } else {
      copy(0, picked);
    }
  }
  return vectors;
}

/// The lower triangle is computed in strips of rows, which stay in the cache until they are added.
void add_products(InputMoments::Block& block, const Tensor& vectors, MemoryPool& memory, fast::ThreadPool& threads) {
  constexpr int64_t strip = fast::widest_panel;
  const int64_t rows = vectors.extents()[0], size = block.size;
  const TypedTensor<float> columns(memory.allocate(DType::F32, {size, rows})),
      scratch(memory.allocate(DType::F32, {threads.size(), strip, size}));
  fast::simd().transpose_rows({&vectors.as<float>()[block.first], vectors.extents()[1]}, {columns.data(), rows}, size,
                              rows);
  const fast::MatrixRows layout(size, rows);
  const fast::PackedMatrices packed(columns, true, &memory, threads);
  const fast::CombineLoop add = fast::simd().combine_loop(Op::Add);
  block.products.resize(size * (size + 1) / 2);
  const int64_t strips = fast::parts_of(size, strip);
  threads.run(strips, [&](int64_t task, int64_t thread) {
    const int64_t top = (strips - 1 - task) * strip, bottom = std::min(top + strip, size);
    const fast::Rows<float> products{&scratch[thread * strip * size], size};
    packed.multiply({layout.at(columns.data()).part(top, bottom - top), 0, products.data}, bottom);
    for (int64_t i = top; i < bottom; ++i) {
      const fast::Rows<float> sums{&block.products[i * (i + 1) / 2], 0};
      add({{sums}, {products.from(i - top)}, sums, 1, i + 1});
    }
  });
}

}  // namespace

InputMoments InputMoments::divided_by(std::span<const float> factors) const {
  InputMoments divided = *this;
  std::vector<float> inverses(sums.size());
  for (size_t i = 0; i < sums.size(); ++i) {
    inverses[i] = 1 / factors[groups > 1 ? i / depth() : i % factors.size()];
    divided.sums[i] *= inverses[i];
  }
  for (auto& [first, size, products] : divided.blocks) {
    float* product = products.data();
    for (int64_t i = first; i < first + size; ++i) {
      for (int64_t j = first; j <= i; ++j) *product++ *= inverses[i] * inverses[j];
    }
  }
  return divided;
}

std::vector<float> InputMoments::mean_squares() const {
  std::vector<float> means;
  for (const Block& block : blocks) {
    for (int64_t i = 0; i < block.size; ++i) means.push_back(block.product(i, i) / static_cast<float>(count));
  }
  return means;
}

MomentsObserver::MomentsObserver(const std::vector<const Node*>& nodes, const Recipe& recipe)
    : recipe_(recipe), threads_(all_cores(), true) {
  std::map<std::pair<const Value*, int64_t>, const Node*> firsts;
  for (const Node* node : nodes) {
    if (!has_moments(*node)) continue;
    const int64_t depth = depth_of(*node), groups = groups_of(*node),
                  blocks = groups * fast::parts_of(depth / groups, recipe.weights.largest_block);
    // Layers that share their weights pool their vectors, as the steps of a recurrent one do.
    const Value* key = node->inputs[node->op != Op::FullyConnected || !node->inputs[1]->has_one_use() ? 1 : 0];
    const Node* first = firsts.try_emplace({key, depth}, node).first->second;
    if (first == node) {
      InputMoments& moments = *(gathered_[node] = std::make_shared<InputMoments>());
      moments.sums.resize(depth);
      moments.groups = groups;
      for (int64_t i = 0; i < blocks; ++i)
        moments.blocks.push_back({depth * i / blocks, depth * (i + 1) / blocks - depth * i / blocks, {}});
    }
    if (key == node->inputs[1]) gathered_[node] = gathered_[first];
    layers_[node->output()->name] = gathered_[first];
  }
}

void MomentsObserver::add(const Value& value, const Tensor& tensor) {
  for (const auto& [node, operand] : value.uses) {
    const auto found = gathered_.find(node);
    if (found == gathered_.end() || operand != input_operand(node->op) || tensor.size() == 0) continue;
    InputMoments& moments = *found->second;
    const Tensor vectors = vectors_of(*node, tensor, recipe_.weights.rows_of_a_sample, moments.count);
    for (InputMoments::Block& block : moments.blocks) add_products(block, vectors, memory_, threads_);
    for (int64_t start = 0; start < vectors.size(); start += std::ssize(moments.sums), ++moments.count)
      fast::simd().add_row(&vectors.as<float>()[start], moments.sums.data(), std::ssize(moments.sums));
  }
}

LayerMoments MomentsObserver::moments() const {
  LayerMoments seen = layers_;
  std::erase_if(seen, [](const auto& layer) { return layer.second->count == 0; });
  return seen;
}

}  // namespace circlet::quantizer
