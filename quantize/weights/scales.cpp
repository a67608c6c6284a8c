#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "interpreter/fast/simd/simd.h"
#include "ir/types/packing.h"
#include "quantize/weights/rounding.h"

namespace circlet::quantizer {
namespace {

/// Kernels multiply scales with each other in float32, which must not underflow.
constexpr float smallest_weight_scale = 1e-10F;

float rounding_error(std::span<const float> weights, const float* importance, float scale, float first, float last) {
  constexpr size_t lanes = 8;
  std::array<float, lanes> errors{};
  const auto add = [&, inverse = 1 / scale](size_t lane, size_t i) {
    const float error = nearest_code(std::min(std::max(weights[i] * inverse, first), last)) * scale - weights[i];
    errors[lane] += importance[i] * error * error;
  };
  const size_t whole = weights.size() / lanes * lanes;
  for (size_t i = 0; i < whole; i += lanes) {
    for (size_t lane = 0; lane < lanes; ++lane) add(lane, i + lane);
  }
  for (size_t i = whole; i < weights.size(); ++i) add(0, i);
  return std::accumulate(errors.begin(), errors.end(), 0.0F);
}

float searched_scale(std::span<const float> weights, const float* importance, float widest, float first, float last,
                     const Recipe::Weights& recipe) {
  const int candidates = weights.size() > ggml_block_size ? recipe.multiples_of_a_row : recipe.multiples_of_a_block;
  float best = widest, least = INFINITY;
  for (int i = 0; i < candidates; ++i) {
    const float scale = widest * (recipe.first_multiple - recipe.multiple_decrement * static_cast<float>(i));
    if (const float error = rounding_error(weights, importance, scale, first, last); error < least)
      least = error, best = scale;
  }
  return best;
}

/// The largest scale of which all are whole multiples, with at most 128 on either side. It is 0 if there is none.
float common_scale(std::span<const float> weights) {
  float largest = 0;
  for (const float weight : weights) largest = std::max(largest, std::abs(weight));
  if (largest == 0) return smallest_weight_scale;
  for (int top = 1; top <= -INT8_MIN; ++top) {
    const float scale = largest / static_cast<float>(top);
    if (std::ranges::all_of(weights, [&](float x) { return std::abs(x / scale - std::round(x / scale)) < 1e-3F; }))
      return scale;
  }
  return 0;
}

}  // namespace

std::optional<Quantization> grid_of(const Tensor& weights, int64_t axis, const WeightFormat& format) {
  if (bit_width(format.dtype) < 8) return std::nullopt;
  const std::span<const float> all = weights.as<const float>();
  const int64_t channels = format.granularity == Granularity::Channel ? weights.extents()[axis] : 1;
  Quantization grid{std::vector(channels, common_scale(all)), Ints(channels, format.dtype == DType::U8 ? 128 : 0),
                    channels > 1 ? axis : 0};
  if (grid.scales[0] > 0) return grid;
  std::vector<std::vector<float>> by_channel(channels);
  const int64_t stride = strides_of(weights.extents())[axis];
  for (int64_t i = 0; i < weights.size(); ++i) by_channel[i / stride % channels].push_back(all[i]);
  std::ranges::transform(by_channel, grid.scales.begin(), common_scale);
  return std::ranges::count(grid.scales, 0.0F) == 0 ? std::optional(grid) : std::nullopt;
}

Quantization weight_parameters(const Tensor& weights, int64_t axis, const WeightFormat& format, const Recipe& recipe,
                               std::span<const float> importance) {
  const std::span<const float> all = weights.as<const float>();
  const bool has_blocks = format.granularity == Granularity::Block;
  const int64_t groups = has_blocks                                   ? weights.size() / ggml_block_size
                         : format.granularity == Granularity::Channel ? weights.extents()[axis]
                                                                      : 1;
  const int64_t run = has_blocks ? ggml_block_size : groups == 1 ? weights.size() : strides_of(weights.extents())[axis];
  std::vector<float> lows(groups), highs(groups);
  for (int64_t start = 0; start < weights.size(); start += run) {
    const auto [low, high, nonzeros] = fast::summary_of(all.subspan(start, run));
    require(std::isfinite(low) && std::isfinite(high), "its weights hold NaN or an infinity");
    const int64_t group = start / run % groups;
    lows[group] = std::min(lows[group], low);
    highs[group] = std::max(highs[group], high);
  }

  const auto [first, last] = format.codes();
  const bool searches = bit_width(format.dtype) == 4 && groups * run == weights.size();
  const std::vector<float> even(importance.empty() && searches ? run : 0, 1);
  if (importance.empty()) importance = even;
  Quantization result{std::vector<float>(groups), Ints(has_blocks ? 1 : groups),
                      has_blocks   ? weights.rank() - 1
                      : groups > 1 ? axis
                                   : 0,
                      has_blocks ? ggml_block_size : 0};
  for (int64_t i = 0; i < groups; ++i) {
    const float low = lows[i], high = highs[i];
    float& scale = result.scales[i];
    scale = std::max(first == 0 ? (high - low) / last : std::max(low / first, high / last), smallest_weight_scale);
    if (first == 0) result.zero_points[i] = std::lround(-low / scale);
    // Q4_0 has one code more below 0 than above, and a negative scale turns that side to the largest weight.
    if (format.dtype == DType::Q4_0 && high > -low) scale = std::min(high / first, -smallest_weight_scale);
    if (searches)
      scale = searched_scale(all.subspan(i * run, run), &importance[i * run % std::ssize(importance)], scale, first,
                             last, recipe.weights);
  }
  if (!has_blocks) return result;
  constexpr float smallest_half = 0x1p-24F, largest_half = 65504;
  for (float& scale : result.scales) {
    require(std::abs(scale) <= largest_half, "its weights are too large for a scale in float16");
    scale = std::copysign(std::max(std::abs(scale), smallest_half), scale);
  }
  result.scales = rounded_to_halves(result.scales);
  return result;
}

}  // namespace circlet::quantizer
