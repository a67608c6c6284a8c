#include "interpreter/fast/kernels.h"

namespace circlet::fast {
namespace {

/// Winograd's method would take four times their memory.
bool has_large_filters(const Node& conv) {
  constexpr int64_t large = 1 << 20;
  return conv.inputs[1]->constant && conv.inputs[1]->constant->size() > large;
}

Preparation* preparation_for(const Node& node, bool saves_memory) {
  if (has(node.op, Trait::Normalizes)) return normalize;
  if (has(node.op, Trait::Elementwise)) return node.inputs.size() == 1 ? map : combine;
  switch (node.op) {
    case Op::Attention: return attention;
    case Op::BatchMatMul: return batch_matmul;
    case Op::Conv2D: return saves_memory && has_large_filters(node) ? direct_conv : conv;
    case Op::DepthwiseConv2D: return depthwise_conv;
    case Op::ExpandedDepthwise: return expanded_depthwise;
    case Op::FullyConnected: return fully_connected;
    case Op::MaxPool2D: return max_pool;
    case Op::Mean:
    case Op::Sum: return reduce;
    case Op::Pad:
    case Op::PadV2: return pad;
    case Op::ReduceMax: return row_maximum;
    case Op::Softmax: return softmax;
    case Op::Transpose: return transpose;
    default: return nullptr;
  }
}

}  // namespace

std::optional<Prepared> prepare(const Node& node, ThreadPool& threads, bool saves_memory) {
  Preparation* const preparation = preparation_for(node, saves_memory);
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] && is_data_operand(node.op, i) && node.inputs[i]->type.dtype != DType::F32) return std::nullopt;
  }
  return preparation ? preparation(node, threads) : std::nullopt;
}

std::optional<Clamp> clamp_of(const Node& node, const Key<Activation>& activation) {
  switch (node.attributes[activation]) {
    case Activation::None: return Clamp();
    case Activation::Relu: return Clamp{0, infinity};
    case Activation::Relu6: return Clamp{0, 6};
    case Activation::ReluN1To1: return Clamp{-1, 1};
    default: return std::nullopt;
  }
}

}  // namespace circlet::fast
