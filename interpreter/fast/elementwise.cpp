#include "interpreter/fast/blocks.h"
#include "interpreter/fast/kernels.h"

namespace circlet::fast {

std::optional<Prepared> map(const Node& node, ThreadPool& threads) {
  const MapLoop loop = simd().map_loop(node.op, node.attributes[attr::approximate]);
  if (!loop) return std::nullopt;
  return Prepared{[loop, &threads](const KernelCall& call) -> Tensors {
    const TypedTensor<float> x = call.read<float>(0), y = call.make<float>();
    threads.split(y.size(), 1, [&](int64_t first, int64_t last) { loop(&x[first], &y[first], last - first); });
    return {y};
  }};
}

std::optional<Prepared> combine(const Node& node, ThreadPool& threads) {
  const CombineLoop loop = simd().combine_loop(node.op);
  const std::optional<Clamp> clamp = clamp_of(node);
  if (!loop || !clamp) return std::nullopt;
  const auto run = [=, &threads](const KernelCall& call) -> Tensors {
    const TypedTensor<float> a = call.read<float>(0), b = call.read<float>(1), y = call.make<float>();
    const auto strides = [&](const Tensor& each) { return reference::broadcast_strides(each.extents(), y.rank()); };
    const auto axes = reference::merged_axes(y.extents(), {strides(a), strides(b), strides(y)});
    const int64_t rows = parts_of(elements_per_task, axes[0].extent);
    for_each_block(axes, rows, elements_per_task, threads, [&](const Block& block) {
      loop({block.operand(0, a.data()), block.operand(1, b.data()), block.in(2, y.data()), block.rows.extent,
            block.columns.extent, *clamp});
    });
    return {y};
  };
  return Prepared{.run = run, .activates = true};
}

}  // namespace circlet::fast
