// FULLY_CONNECTED of a few rows of floats with weights in blocks, as in a step of a decoder. Its time goes to reading
// the weights, so they stay as small as in the file.
#include "interpreter/fast/kernels.h"
#include "interpreter/reference/numbers.h"

namespace circlet::fast {
namespace {

/// In the layouts of BlockTask, panel after panel.
struct PackedBlocks {
  int64_t units, depth, block_size, bits;
  int64_t panels = parts_of(units, block_panel_width), blocks = depth / block_size, words_in_row = depth * bits / 32;
  TypedTensor<int32_t> words{Tensor::filled(DType::I32, {panels, words_in_row, block_panel_width}, 0)};
  TypedTensor<float> scales{Tensor::filled(DType::F32, {panels, blocks, block_panel_width}, 0)};

  void fill(const Value& weights) const {
    const Tensor codes = weights.constant->load();
    const int8_t* code = codes.as<int8_t>().data();
    const float* scale = weights.type.quantization->scales.data();
    for (int64_t unit = 0; unit < units; ++unit) {
      const int64_t panel = unit / block_panel_width, column = unit % block_panel_width;
      for (int64_t i = 0; i < blocks; ++i) scales[(panel * blocks + i) * block_panel_width + column] = *scale++;
      for (int64_t i = 0; i < words_in_row; ++i) {
        uint32_t word = 0;
        for (int64_t shift = 0; shift < 32; shift += bits)
          word |= (static_cast<uint32_t>(*code++) & ((1U << bits) - 1)) << shift;
        words[(panel * words_in_row + i) * block_panel_width + column] = static_cast<int32_t>(word);
      }
    }
  }
};

}  // namespace

std::optional<Prepared> block_product(const Node& node, ThreadPool& threads) {
  constexpr int64_t max_rows = 4;
  const Value &weights = *node.inputs[1], *bias = node.input(2);
  const Type& result = node.output()->type;
  const Quantization* blocks = weights.type.quantization.get();
  if (result.dtype != DType::F32 || !result.shape.is_static() || !weights.constant || (bias && bias->type.quantization))
    return std::nullopt;
  const Ints& extents = weights.constant->extents();
  if (!blocks || blocks->block_size == 0 || blocks->axis != 1 || !blocks->is_symmetric() ||
      unpacked(weights.type.dtype) != DType::I8 || blocks->block_size % 8 != 0 ||
      extents[1] % blocks->block_size != 0 || result.shape.elements().value() > max_rows * extents[0])
    return std::nullopt;
  const PackedBlocks packed{extents[0], extents[1], blocks->block_size, bit_width(weights.type.dtype)};
  packed.fill(weights);
  const auto run = [packed, &threads, loop = simd().multiply_blocks](const KernelCall& call) {
    const TypedTensor<float> x = call.read<float>(0), y = call.make<float>();
    threads.split(packed.panels, packed.depth, [&](int64_t first, int64_t last) {
      for (int64_t left = first * block_panel_width; left < last * block_panel_width; left += block_panel_width) {
        for (int64_t row = 0; row < y.size() / packed.units; ++row) {
          std::array<float, block_panel_width> sums{};
          loop({&x[row * packed.depth], &packed.words[left * packed.words_in_row], &packed.scales[left * packed.blocks],
                sums.data(), packed.blocks, packed.block_size, packed.bits});
          std::copy_n(sums.begin(), std::min(block_panel_width, packed.units - left), &y[row * packed.units + left]);
        }
      }
    });
    return reference::with_bias(call, 2, y);
  };
  return Prepared{run, {1}};
}

}  // namespace circlet::fast
