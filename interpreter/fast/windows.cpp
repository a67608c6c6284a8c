// The windows that keep the channels apart.
#include "interpreter/fast/epilogue.h"
#include "interpreter/fast/kernels.h"
#include "interpreter/fast/movement.h"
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

/// A window's operands, as words that need not be floats.
struct WindowOperands {
  TypedTensor<float> x, y;
  const float *weights = nullptr, *bias = nullptr;
  Clamp clamp = {};
};

void slide(const KernelCall& call, const WindowOperands& operands, WindowLoop loop, ThreadPool& threads) {
  const Ints &input = operands.x.extents(), &result = operands.y.extents();
  const int64_t channels = result[3], line_length = input[2] * channels;
  const std::array<Window, 2> windows = windows_of(call);
  const Window &down = windows[0], &across = windows[1];
  const Padding padding = call[attr::padding];
  const std::vector<Stretch> stretches = stretches_of(result[2], across, input[2], padding);
  const std::vector<float> zeros(channels);
  const float *const weights = operands.weights, *const bias = operands.bias ? operands.bias : zeros.data();
  const LineLoop whole_line = weights && across.dilation == 1 ? simd().line_loop(across.size, across.stride) : nullptr;
  const int64_t left_padding = across.pads(input[2], padding)[0];
  threads.split(result[0] * result[1], result[2] * channels, [&](int64_t first, int64_t last) {
    for (int64_t line = first; line < last; ++line) {
      const Stretch rows = placement_at(line % result[1], down, input[1], padding);
      const float* const top = &operands.x[(line / result[1] * input[1] + rows.position) * line_length];
      const auto task_for = [&](const Stretch& columns) -> WindowTask {
        return {.x = {top + columns.position * channels, across.stride * channels},
                .weights = weights ? weights + (rows.first_tap * across.size + columns.first_tap) * channels : nullptr,
                .bias = bias,
                .y = &operands.y[(line * result[2] + columns.start) * channels],
                .placements = columns.count,
                .channels = channels,
                .down = {rows.taps, down.dilation * line_length, across.size * channels},
                .across = {columns.taps, across.dilation * channels, channels},
                .clamp = operands.clamp};
      };
      if (whole_line) {
        whole_line({task_for({0, result[2], 0, across.size, 0}), input[2], left_padding});
      } else {
        for (const Stretch& columns : stretches) loop(task_for(columns));
      }
    }
  });
}

std::optional<Prepared> sliding(const Node& node, ThreadPool& threads, WindowLoop loop) {
  const std::optional<Clamp> clamp = clamp_of(node);
  if (!clamp) return std::nullopt;
  const auto run = [=, &threads](const KernelCall& call) -> Tensors {
    const auto floats = [&](size_t i) { return call.has(i) ? call.operand(i).as<float>().data() : nullptr; };
    const WindowOperands operands{call.read<float>(0), call.make<float>(), floats(1), floats(2), *clamp};
    slide(call, operands, loop, threads);
    return {operands.y};
  };
  return Prepared{.run = run, .activates = true};
}

}  // namespace

std::optional<Prepared> depthwise_conv(const Node& node, ThreadPool& threads) {
  if (node.attributes[attr::depth_multiplier] != 1) return std::nullopt;
  return sliding(node, threads, simd().convolve_channels);
}

std::optional<Prepared> max_pool(const Node& node, ThreadPool& threads) {
  return sliding(node, threads, simd().pool_maximum);
}

std::optional<Prepared> integer_max_pool(const Node& node, ThreadPool& threads) {
  if (!shares_scale(node) || !has_whole_words(node.output()->type)) return std::nullopt;
  const WindowLoop loop = node.output()->type.dtype == DType::I8 ? simd().pool_int8_maximum : simd().pool_uint8_maximum;
  const integer::Saturation limits = integer::saturation_of(node);
  const Clamp clamp{static_cast<float>(limits.low), static_cast<float>(limits.high)};
  const auto run = [=, &threads](const KernelCall& call) -> Tensors {
    const Tensor y = call.make();
    slide(call, {.x = as_words(call.operand(0)), .y = as_words(y), .clamp = clamp}, loop, threads);
    return {y};
  };
  return Prepared{.run = run, .activates = true};
}

std::optional<Prepared> integer_depthwise_conv(const Node& node, ThreadPool& threads) {
  // So many products of 9-bit numbers have an exact sum in float32.
  constexpr int64_t max_taps = 256;
  const Value &weights = *node.inputs[1], *bias = node.input(2);
  if (node.attributes[attr::depth_multiplier] != 1 || byte_width(node.output()->type.dtype) > 1 ||
      !integer::has_integer_weights(node) || !weights.constant || (bias && !bias->constant) ||
      weights.type.shape.part(0, 3).elements().value() > max_taps)
    return std::nullopt;
  const TypedTensor<float> taps(integer::steps_of(weights.constant->load(), weights.type, DType::F32));
  const auto zero = static_cast<int32_t>(zero_point_of(node.inputs[0]->type));
  const auto run = [=, &threads, loops = simd(),
                    epilogue = Epilogue(node, bias_of(node))](const KernelCall& call) -> Tensors {
    const Tensor &codes = call.operand(0), y = call.make();
    const WindowOperands steps{TypedTensor<float>(call.allocate(DType::F32, codes.extents())), call.make<float>(),
                               taps.data()};
    threads.split(codes.size(), 1, [&](int64_t first, int64_t last) {
      loops.dequantize(codes_of(codes).from(first), 1, zero, &steps.x[first], last - first);
    });
    slide(call, steps, loops.convolve_channels, threads);
    epilogue.write_bytes(steps.y, y, threads);
    return {y};
  };
  return Prepared{run, {1}, true};
}

}  // namespace circlet::fast
