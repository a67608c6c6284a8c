#include <algorithm>
#include <array>
#include <cmath>

#include "interpreter/evaluate.h"
#include "ir/build/op_builders.h"
#include "ir/ops/window.h"
#include "quantize/rewrites/rewrites.h"

namespace circlet::quantizer {
namespace {

using PerChannel = std::vector<float>;

/// A MUL is worth its time if it divides the noise by this much.
constexpr double least_gain = 1.25;
/// Fewer rows say too little about a single channel.
constexpr int64_t min_rows = 256;

bool is_scalable(const Node* layer) {
  if (!layer || !weights_spec(layer->op) || layer->op == Op::TransposeConv || is_grouped_convolution(layer->view()))
    return false;
  const Value *weights = layer->inputs[1], *bias = layer->input(2);
  if (!weights->constant || (bias && !bias->constant) || layer->inputs[0]->type.shape.empty()) return false;
  return weights->type.shape[weights_spec(layer->op)->input_axis] == layer->inputs[0]->type.shape.back();
}

PerChannel reciprocals(PerChannel factors) {
  for (float& factor : factors) factor = 1 / factor;
  return factors;
}

/// At most 1, and whole steps of int16, so that the MUL's constant loses nothing.
PerChannel on_int16_grid(PerChannel factors) {
  constexpr float steps = 32767;
  for (const float largest = std::ranges::max(factors); float& factor : factors)
    factor = std::max(std::round(factor / largest * steps), 1.0F) / steps;
  return factors;
}

/// How far each channel reaches. One that was quiet in the calibration data need not stay so, hence a common part.
PerChannel reaches_of(const ChannelObserver& seen, const Interval& relevant) {
  PerChannel reaches;
  for (size_t c = 0; c < seen.low.size(); ++c) {
    const Interval range = clamped({seen.low[c], seen.high[c]}, relevant);
    reaches.push_back(static_cast<float>(std::max(-range.low, range.high)));
  }
  PerChannel sorted = reaches;
  std::ranges::sort(sorted);
  // Behind a rectifier most channels are seldom active, and any may become as loud as the loud ones.
  const bool is_rectified =
      -std::ranges::min(seen.low) < 0.25F * std::ranges::max(seen.high) && -std::ranges::min(seen.low) < 1;
  const auto quantile = [&](double share) {
    return sorted[static_cast<size_t>(share * static_cast<double>(sorted.size()))];
  };
  const float common = is_rectified ? quantile(0.99) : 0.8F * quantile(0.5);
  for (float& reach : reaches) reach += common + 1e-3F * sorted.back() + 1e-20F;
  return reaches;
}

/// The range of the tensor after each channel is multiplied by its factor.
Interval scaled_range(const ChannelObserver& seen, const Interval& relevant, const PerChannel& factors) {
  Interval all{0, 0};
  for (size_t c = 0; c < factors.size(); ++c) {
    const Interval range = clamped({seen.low[c], seen.high[c]}, relevant);
    all = hull(all, {range.low * factors[c], range.high * factors[c]});
  }
  return all;
}

/// Some of a layer's weights, as [output channel, tap, input channel].
struct WeightSample {
  explicit WeightSample(const Node& layer)
      : weights(layer.inputs[1]->constant->load()), is_depthwise(layer.op == Op::DepthwiseConv2D) {}

  /// The noise in the layer's result if its input is multiplied by `factors` and rounded in steps of `step`.
  double noise(const ChannelObserver& input, const PerChannel& factors, double step) const {
    // Error feedback removes a part of the weights' noise.
    constexpr double weight_noise_left = 0.5;
    constexpr int64_t max_rows = 128;
    const PerChannel growth = reciprocals(factors);
    const int64_t rows = weights.extents()[0], depth = weights.size() / rows;
    double input_power = 0, total = 0;
    for (size_t c = 0; c < factors.size(); ++c) input_power += input.variance(c) * factors[c] * factors[c];
    for (int64_t row = 0; row < rows; row += rows / max_rows + 1) {
      float largest = 0, power = 0;
      for (int64_t tap = 0; tap < depth; tap += std::ssize(growth)) {
        const float* const run = &weights.as<float>()[row * depth + tap];
        for (size_t c = 0; c < growth.size(); ++c) {
          const float weight = run[c] * growth[c];
          largest = std::max(largest, std::abs(weight));
          power += weight * weight;
        }
      }
      const double taps = is_depthwise ? 0 : static_cast<double>(depth) / static_cast<double>(factors.size());
      total += (power * step * step + weight_noise_left * taps * input_power * std::pow(largest / 127, 2)) *
               static_cast<double>(rows / max_rows + 1);
    }
    return total;
  }

  Tensor weights;
  bool is_depthwise;
};

class Equalizer {
 public:
  Equalizer(Graph& graph, const Ranges& ranges, Statistics& statistics, PrecisionPlan& plan)
      : graph_(graph), ranges_(ranges), statistics_(statistics), plan_(plan), builder_(graph, nullptr) {}

  /// The layer gives its result in channels of equal reach, and a MUL brings them back.
  void equalize_result(const Node& layer) {
    const Value* result = layer.output();
    const TensorStatistics& seen = statistics_.at(result);
    const Activation activation = layer.attributes[attr::activation];
    if (seen.channels.rows < min_rows || seen.is_given ||
        (activation != Activation::None && activation != Activation::Relu))
      return;
    const Interval& relevant = ranges_.relevant(*result);
    const PerChannel back = on_int16_grid(reaches_of(seen.channels, relevant)), factors = reciprocals(back);
    const Interval range = scaled_range(seen.channels, relevant, factors), plain = seen.range.least_error(relevant);
    double power = 0;
    for (const float factor : back) power += factor * factor / static_cast<double>(back.size());
    if (std::pow(plain.high - plain.low, 2) < least_gain * power * std::pow(range.high - range.low, 2)) return;

    scale_operand(layer, 1, weights_spec(layer.op)->output_axis, factors);
    if (layer.input(2)) scale_operand(layer, 2, layer.inputs[2]->type.shape.rank() - 1, factors);
    const Value* restored = multiplied(result, back, layer, "#restored");
    graph_.replace(result, restored);
    graph_.set_input(restored->producer, 0, result);
    statistics_[restored] = std::exchange(statistics_[result], with_headroom(range));
  }

  /// A MUL evens out the channels of `input` as far as that helps, and the weights of `layers` make up for it.
  void equalize_input(const Value* input, const std::vector<const Node*>& layers) {
    const TensorStatistics& seen = statistics_.at(input);
    if (seen.channels.rows < min_rows || seen.is_given) return;
    const std::vector<WeightSample> weights(samples_of(layers));
    const auto noise = [&](const PerChannel& factors, const Interval& range) {
      double total = 0;
      for (const WeightSample& each : weights)
        total += each.noise(seen.channels, factors, (range.high - range.low) / 255);
      return total;
    };
    const PerChannel reaches = reaches_of(seen.channels, {});
    PerChannel best;
    double least = noise(PerChannel(reaches.size(), 1), seen.range.least_error({})) / least_gain;
    for (const float strength : {0.35F, 0.5F, 0.65F, 0.8F, 1.0F}) {
      PerChannel factors = reaches;
      for (float& factor : factors) factor = std::pow(factor, -strength);
      factors = on_int16_grid(factors);
      if (const double found = noise(factors, scaled_range(seen.channels, {}, factors)); found < least)
        least = found, best = factors;
    }
    if (best.empty()) return;

    const Value* even = multiplied(input, best, *layers[0], "#equalized");
    statistics_[even] = with_headroom(scaled_range(seen.channels, {}, best));
    for (const Node* layer : layers) {
      graph_.set_input(layer, 0, even);
      scale_operand(*layer, 1, weights_spec(layer->op)->input_axis, reciprocals(best));
    }
  }

 private:
  static std::vector<WeightSample> samples_of(const std::vector<const Node*>& layers) {
    std::vector<WeightSample> samples;
    samples.reserve(layers.size());
    for (const Node* layer : layers) samples.emplace_back(*layer);
    return samples;
  }

  /// Each channel now reaches the end of the range, so each can pass it in other samples.
  static TensorStatistics with_headroom(const Interval& range) {
    constexpr double headroom = 1.25;
    return {RangeObserver({headroom * range.low, headroom * range.high})};
  }

  const Value* multiplied(const Value* x, const PerChannel& factors, const Node& layer, const std::string& suffix) {
    builder_.set_scope(x->name, layer.origins);
    const Value* product = (builder_(x) * builder_.constant(Tensor::of({std::ssize(factors)}, factors))).value();
    graph_.rename(product, x->name + suffix);
    plan_.types[product->producer] = plan_.of(&layer);
    return product;
  }

  void scale_operand(const Node& layer, size_t operand, int64_t axis, const PerChannel& factors) {
    const Value& old = *layer.inputs[operand];
    Ints extents(old.type.shape.rank(), 1);
    extents[axis] = std::ssize(factors);
    const auto make = [source = *old.constant, along = Tensor::of(extents, factors)] {
      return evaluate(Op::Mul, std::array{source.load(), along}, {})[0];
    };
    graph_.set_input(
        &layer, operand,
        graph_.add_constant(old.name, Constant(DType::F32, old.constant->extents(), make, old.constant->steps() + 1)));
  }

  Graph& graph_;
  const Ranges& ranges_;
  Statistics& statistics_;
  PrecisionPlan& plan_;
  Builder builder_;
};

}  // namespace

void equalize_channels(Graph& graph, const Ranges& ranges, Statistics& statistics, PrecisionPlan& plan) {
  std::vector<const Node*> layers = graph.nodes();
  std::erase_if(layers, [&](const Node* node) { return !is_scalable(node) || !plan.types.contains(node); });
  Equalizer equalizer(graph, ranges, statistics, plan);
  for (const Node* layer : layers) equalizer.equalize_result(*layer);
  std::map<size_t, std::vector<const Node*>> by_input;
  for (const Node* layer : layers) by_input[layer->inputs[0]->id].push_back(layer);
  for (const auto& [id, readers] : by_input) {
    if (!readers[0]->inputs[0]->constant) equalizer.equalize_input(readers[0]->inputs[0], readers);
  }
}

}  // namespace circlet::quantizer
