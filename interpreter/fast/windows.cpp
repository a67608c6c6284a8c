// The windows that keep the channels apart.
#include "interpreter/fast/epilogue.h"
#include "interpreter/fast/gemm.h"
#include "interpreter/fast/kernels.h"
#include "interpreter/fast/movement.h"
#include "interpreter/fast/window_lines.h"

namespace circlet::fast {
namespace {

const float* floats_of(const KernelCall& call, size_t operand) {
  return call.has(operand) ? call.operand(operand).as<float>().data() : nullptr;
}

std::optional<Prepared> sliding(const Node& node, ThreadPool& threads, WindowLoop loop) {
  const std::optional<Clamp> clamp = clamp_of(node);
  if (!clamp) return std::nullopt;
  const auto run = [=, &threads](const KernelCall& call) -> Tensors {
    const TypedTensor<float> x = call.read<float>(0), y = call.make<float>();
    WindowLines(call, x.extents(), y, {loop, *clamp, floats_of(call, 1), floats_of(call, 2)})
        .write_all(x.data(), threads);
    return {y};
  };
  return Prepared{.run = run, .activates = true};
}

/// Each thread widens a band of lines at a time, into a buffer that stays in its cache.
void expand_and_slide(const KernelCall& call, const PackedMatrices& widening, Clamp inner, const WindowLines& lines,
                      ThreadPool& threads) {
  constexpr int64_t band_elements = 1 << 16;
  const TypedTensor<float> x = call.read<float>(0);
  const int64_t width = x.extents()[2], depth = x.extents()[3], line_length = width * widening.columns();
  const int64_t height = std::max<int64_t>(band_elements / line_length / windows_of(call)[0].stride, 1);
  const auto read_by_band = [&](int64_t band) {
    return std::pair(lines.read_by(band * height).first,
                     lines.read_by(std::min((band + 1) * height, lines.count()) - 1).second);
  };
  const int64_t bands = parts_of(lines.count(), height);
  int64_t tallest = 0;
  for (int64_t band = 0; band < bands; ++band)
    tallest = std::max(tallest, read_by_band(band).second - read_by_band(band).first);
  const TypedTensor<float> buffers(call.allocate(DType::F32, {threads.size(), tallest, line_length}));
  const MatrixRows layout(tallest * width, depth);
  std::vector<std::pair<int64_t, int64_t>> held(threads.size());
  threads.run(bands, [&](int64_t band, int64_t thread) {
    const Rows<float> buffer{&buffers[thread * tallest * line_length], line_length};
    const auto [first, last] = read_by_band(band);
    const auto [old_first, old_last] = std::exchange(held[thread], {first, last});
    // Neighbouring bands share some lines.
    const int64_t kept = old_first < first ? std::max<int64_t>(old_last - first, 0) : 0;
    if (kept > 0) std::copy(buffer[first - old_first], buffer[old_last - old_first], buffer[0]);
    if (const int64_t pixels = (last - first - kept) * width; pixels > 0)
      widening.multiply(
          {layout.at(&x[(first + kept) * width * depth]).part(0, pixels), 0, buffer[kept], floats_of(call, 4), inner});
    for (int64_t line = band * height; line < std::min((band + 1) * height, lines.count()); ++line)
      lines.write(line, buffer.data, first);
  });
}

}  // namespace

std::optional<Prepared> depthwise_conv(const Node& node, ThreadPool& threads) {
  if (node.attributes[attr::depth_multiplier] != 1) return std::nullopt;
  return sliding(node, threads, simd().convolve_channels);
}

std::optional<Prepared> expanded_depthwise(const Node& node, ThreadPool& threads) {
  const std::optional<Clamp> clamp = clamp_of(node), inner = clamp_of(node, attr::inner_activation);
  const std::optional<Constant>& weights = node.inputs[3]->constant;
  if (!clamp || !inner || !weights || node.attributes[attr::depth_multiplier] != 1) return std::nullopt;
  const PackedMatrices widening(weights->load().reshaped({weights->extents()[0], weights->extents()[3]}), true, nullptr,
                                threads);
  const auto run = [=, &threads, loop = simd().convolve_channels](const KernelCall& call) -> Tensors {
    const TypedTensor<float> y = call.make<float>();
    const WindowLines lines(call, call.operand(0).extents(), y, {loop, *clamp, floats_of(call, 1), floats_of(call, 2)});
    expand_and_slide(call, widening, *inner, lines, threads);
    return {y};
  };
  return Prepared{run, {3}, true};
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
    const TypedTensor<float> x = as_words(call.operand(0));
    WindowLines(call, x.extents(), as_words(y), {loop, clamp}).write_all(x.data(), threads);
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
  const TypedTensor<float> taps(integer::without_zero_points(weights.constant->load(), weights.type, DType::F32));
  const auto zero = static_cast<int32_t>(zero_point_of(node.inputs[0]->type));
  const auto run = [=, &threads, loops = simd(),
                    epilogue = Epilogue(node, bias_of(node))](const KernelCall& call) -> Tensors {
    const Tensor &codes = call.operand(0), y = call.make();
    const TypedTensor<float> centred(call.allocate(DType::F32, codes.extents())), sums = call.make<float>();
    threads.split(codes.size(), 1, [&](int64_t first, int64_t last) {
      loops.dequantize(codes_of(codes).from(first), 1, zero, &centred[first], last - first);
    });
    WindowLines(call, codes.extents(), sums, {.loop = loops.convolve_channels, .weights = taps.data()})
        .write_all(centred.data(), threads);
    epilogue.write_bytes(sums, y, threads);
    return {y};
  };
  return Prepared{run, {1}, true};
}

}  // namespace circlet::fast
