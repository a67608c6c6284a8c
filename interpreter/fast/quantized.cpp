// Elementwise operators on quantized tensors, and the choice among the kernels for those.
#include <bit>

#include "interpreter/fast/blocks.h"
#include "interpreter/fast/kernels.h"
#include "interpreter/fast/movement.h"
#include "interpreter/integer/kernels.h"
#include "ir/analysis/constants.h"

namespace circlet::fast {
namespace {

template <class Formula>
Prepared combining_codes(const Formula& formula, void (*loop)(const Formula&, const CodeTask&), ThreadPool& threads) {
  const auto run = [=, &threads](const KernelCall& call) -> Tensors {
    const Tensor &a = call.operand(0), &b = call.operand(1), y = call.make();
    const auto strides = [&](const Tensor& each) { return reference::broadcast_strides(each.extents(), y.rank()); };
    const auto axes = reference::merged_axes(y.extents(), {strides(a), strides(b), strides(y)});
    for_each_block(axes, parts_of(elements_per_task, axes[0].extent), elements_per_task, threads,
                   [&](const Block& block) {
                     for (int64_t row = 0; row < block.rows.extent; ++row) {
                       const auto at = [&](size_t array, const Tensor& x) {
                         return codes_of(x).from(block.starts[array] + row * block.rows.strides[array]);
                       };
                       loop(formula, {at(0, a), at(1, b), at(2, y), block.columns.strides[0] == 0,
                                      block.columns.strides[1] == 0, block.columns.extent});
                     }
                   });
    return {y};
  };
  return {.run = run, .activates = true};
}

/// Four bytes of a row are moved as one float.
std::optional<Prepared> padding_bytes(const Node& node, ThreadPool& threads) {
  const Type& type = node.output()->type;
  const std::optional<Ints> pads = constant_ints(*node.inputs[1]),
                            given = node.input(2) ? constant_ints(*node.inputs[2]) : Ints{zero_point_of(type)};
  if (!shares_scale(node) || !pads || !given || !has_whole_words(type) || pads->back() != 0 || pads->end()[-2] != 0 ||
      std::ranges::min(*pads) < 0)
    return std::nullopt;
  const auto border = std::bit_cast<float>(static_cast<uint8_t>(given->at(0)) * 0x01010101U);
  return Prepared{[=, &threads](const KernelCall& call) -> Tensors {
    const Tensor words = padded(as_words(call.operand(0)), *pads, border, call.memory, threads);
    return {reinterpreted(words, type.dtype, call.result_extents())};
  }};
}

/// QUANTIZE from floats, or DEQUANTIZE.
std::optional<Prepared> converting(const Node& node, ThreadPool& threads) {
  const bool quantizes = node.op == Op::Quantize;
  const Type &input = node.inputs[0]->type, &result = node.output()->type, &codes = quantizes ? result : input;
  if (!integer::is_activation_type(codes) || (quantizes ? input : result).dtype != DType::F32) return std::nullopt;
  return Prepared{[=, &threads, loops = simd(), scale = scale_of(codes),
                   zero = static_cast<int32_t>(zero_point_of(codes))](const KernelCall& call) -> Tensors {
    const Tensor &x = call.operand(0), y = call.make();
    float* const reals = (quantizes ? x : y).as<float>().data();
    threads.split(y.size(), 1, [&](int64_t first, int64_t last) {
      if (quantizes) return loops.quantize(reals + first, scale, zero, codes_of(y).from(first), last - first);
      loops.dequantize(codes_of(x).from(first), scale, zero, reals + first, last - first);
    });
    return {y};
  }};
}

}  // namespace

std::optional<Prepared> prepare_quantized(const Node& node, ThreadPool& threads) {
  if (node.op == Op::Quantize || node.op == Op::Dequantize) return converting(node, threads);
  if (!integer::suits(node)) return node.op == Op::FullyConnected ? block_product(node, threads) : std::nullopt;
  switch (node.op) {
    case Op::Add:
    case Op::Sub: return combining_codes(integer::addition_of(node), simd().add_codes, threads);
    case Op::Mul: return combining_codes(integer::multiplication_of(node), simd().multiply_codes, threads);
    case Op::Pad:
    case Op::PadV2: return padding_bytes(node, threads);
    case Op::BatchMatMul:
    case Op::Conv2D:
    case Op::FullyConnected: return integer_product(node, threads);
    case Op::DepthwiseConv2D: return integer_depthwise_conv(node, threads);
    case Op::MaxPool2D: return integer_max_pool(node, threads);
    default: return std::nullopt;
  }
}

}  // namespace circlet::fast
