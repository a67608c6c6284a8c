// The windows that keep the channels apart.
#include "interpreter/fast/kernels.h"
#include "ir/ops/window.h"

namespace circlet::fast {
namespace {

/// Neighbouring placements along one axis that have the same taps inside the input. So padding is never stored.
struct Stretch {
  int64_t start, count;
  int64_t first_tap, taps;
  /// Of the first placement's first tap.
  int64_t position;
};

Stretch placement_at(int64_t index, const Window& window, int64_t input, Padding padding) {
  const int64_t edge = index * window.stride - window.pads(input, padding)[0];
  const int64_t first = parts_of(std::max<int64_t>(-edge, 0), window.dilation),
                end = std::min(window.size, parts_of(input - edge, window.dilation));
  return first < end ? Stretch{index, 1, first, end - first, edge + first * window.dilation}
                     : Stretch{index, 1, 0, 0, 0};
}

std::vector<Stretch> stretches_of(int64_t placements, const Window& window, int64_t input, Padding padding) {
  std::vector<Stretch> stretches;
  for (int64_t index = 0; index < placements; ++index) {
    const Stretch next = placement_at(index, window, input, padding);
    if (index > 0 && next.first_tap == stretches.back().first_tap && next.taps == stretches.back().taps) {
      ++stretches.back().count;
    } else {
      stretches.push_back(next);
    }
  }
  return stretches;
}

Tensors slide(const KernelCall& call, Clamp clamp, void (*loop)(const WindowTask&), ThreadPool& threads) {
  const TypedTensor<float> x = call.read<float>(0), y = call.make<float>();
  const Ints &input = x.extents(), &result = y.extents();
  const int64_t channels = result[3], line_length = input[2] * channels;
  const std::array<Window, 2> windows = windows_of(call);
  const Window &down = windows[0], &across = windows[1];
  const Padding padding = call[attr::padding];
  const std::vector<Stretch> stretches = stretches_of(result[2], across, input[2], padding);
  const std::vector<float> zeros(channels);
  const float* const weights = call.has(1) ? call.operand(1).as<float>().data() : nullptr;
  const float* const bias = call.has(2) ? call.operand(2).as<float>().data() : zeros.data();
  threads.split(result[0] * result[1], result[2] * channels, [&](int64_t first, int64_t last) {
    for (int64_t line = first; line < last; ++line) {
      const Stretch rows = placement_at(line % result[1], down, input[1], padding);
      const float* const top = &x[(line / result[1] * input[1] + rows.position) * line_length];
      for (const Stretch& columns : stretches) {
        loop({.x = {top + columns.position * channels, across.stride * channels},
              .weights = weights ? weights + (rows.first_tap * across.size + columns.first_tap) * channels : nullptr,
              .bias = bias,
              .y = &y[(line * result[2] + columns.start) * channels],
              .placements = columns.count,
              .channels = channels,
              .down = {rows.taps, down.dilation * line_length, across.size * channels},
              .across = {columns.taps, across.dilation * channels, channels},
              .clamp = clamp});
      }
    }
  });
  return {y};
}

std::optional<Prepared> sliding(const Node& node, ThreadPool& threads, void (*loop)(const WindowTask&)) {
  const std::optional<Clamp> clamp = clamp_of(node);
  if (!clamp) return std::nullopt;
  return Prepared{.run = [=, &threads](const KernelCall& call) { return slide(call, *clamp, loop, threads); },
                  .activates = true};
}

}  // namespace

std::optional<Prepared> depthwise_conv(const Node& node, ThreadPool& threads) {
  if (node.attributes[attr::depth_multiplier] != 1) return std::nullopt;
  return sliding(node, threads, simd().convolve_channels);
}

std::optional<Prepared> max_pool(const Node& node, ThreadPool& threads) {
  return sliding(node, threads, simd().pool_maximum);
}

}  // namespace circlet::fast
