// The windows that keep the channels apart.
#include "interpreter/fast/kernels.h"
#include "interpreter/fast/patches.h"

namespace circlet::fast {
namespace {

std::optional<Prepared> sliding(const Node& node, ThreadPool& threads, float border, void (*loop)(const WindowTask&)) {
  const std::optional<Clamp> clamp = clamp_of(node);
  if (!clamp || !ImagePatches::suit(node)) return std::nullopt;
  const auto run = [=, &threads](const KernelCall& call) -> Tensors {
    const TypedTensor<float> y = call.make<float>();
    const int64_t channels = y.extents()[3];
    const std::vector<float> zeros(channels);
    const auto operand = [&](size_t i) { return call.has(i) ? call.operand(i).as<float>().data() : zeros.data(); };
    const float *weights = operand(1), *bias = operand(2);
    const ImagePatches patches(call, call.operand(0), border, threads);
    threads.split(y.size() / channels, channels, [&](int64_t first, int64_t last) {
      loop({patches.all().part(first, last - first), weights, bias, &y[first * channels], channels, *clamp});
    });
    return {y};
  };
  return Prepared{.run = run, .activates = true};
}

}  // namespace

std::optional<Prepared> depthwise_conv(const Node& node, ThreadPool& threads) {
  if (node.attributes[attr::depth_multiplier] != 1) return std::nullopt;
  return sliding(node, threads, 0, simd().convolve_channels);
}

std::optional<Prepared> max_pool(const Node& node, ThreadPool& threads) {
  return sliding(node, threads, -infinity, simd().pool_maximum);
}

}  // namespace circlet::fast
