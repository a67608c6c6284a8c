#include "quantize/precision/equalization.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "interpreter/evaluate.h"
#include "ir/build/op_builders.h"
#include "ir/ops/window.h"

namespace circlet::quantizer {
namespace {

using PerChannel = std::vector<float>;

bool is_scalable(const Node* layer) {
  if (!weights_spec(layer->op) || layer->output()->type.dtype != DType::F32 || layer->op == Op::TransposeConv ||
      is_grouped_convolution(layer->view()))
    return false;
  const Value *weights = layer->inputs[1], *bias = layer->input(2);
  if (!weights->constant || (bias && !bias->constant) || layer->inputs[0]->type.shape.empty()) return false;
  if (shares_weights(*layer)) return false;  // Each layer would get a copy.
  return weights->type.shape[weights_spec(layer->op)->input_axis] == layer->inputs[0]->type.shape.back();
}

PerChannel reciprocals(PerChannel factors) {
  for (float& factor : factors) factor = 1 / factor;
  return factors;
}

/// At most 1, and whole codes of int16, so that the MUL's constant loses nothing.
PerChannel on_int16_grid(PerChannel factors) {
  for (const float largest = std::ranges::max(factors); float& factor : factors)
    factor = std::max(std::round(factor / largest * INT16_MAX), 1.0F) / INT16_MAX;
  return factors;
}

/// Whether it comes from an activation that silences negative values, through operators that keep it so.
bool follows_rectifier(const Value& value, int operators_left = 6) {
  const Node* node = value.producer;
  if (!node || !node->is_pure() || operators_left == 0) return false;
  const Activation fused = node->attributes[attr::activation];
  const Op op = fused == Activation::None ? node->op : op_of(fused);
  if (std::isfinite(info(op).sensitive_to.low) || op == Op::LeakyRelu || op == Op::Prelu) return true;
  const auto follows = [&](const Value* x) { return follows_rectifier(*x, operators_left - 1); };
  return (is_homogeneous(op) || op == Op::Mul) && std::ranges::any_of(node->inputs, follows);
}

/// How large each channel is to be allowed to get.
PerChannel magnitudes_of(const Value& value, const ChannelObserver& seen, const Interval& relevant,
                         const Recipe::Equalization& recipe) {
  PerChannel magnitudes;
  for (size_t c = 0; c < seen.low.size(); ++c)
    magnitudes.push_back(static_cast<float>(clamped({seen.low[c], seen.high[c]}, relevant).magnitude()));
  PerChannel sorted = magnitudes;
  std::ranges::sort(sorted);
  const auto quantile = [&](double share) {
    return sorted[static_cast<size_t>(share * static_cast<double>(sorted.size()))];
  };
  const bool is_rectified = follows_rectifier(value) &&
                            -std::ranges::min(seen.low) < recipe.rectified_asymmetry * std::ranges::max(seen.high);
  const float room = is_rectified ? quantile(recipe.rectified_quantile) : recipe.room_of_median * quantile(0.5);
  for (float& magnitude : magnitudes) magnitude += room + recipe.room_of_loudest * sorted.back() + 1e-20F;
  return magnitudes;
}

/// The range of the tensor after each channel is multiplied by its factor.
Interval scaled_range(const ChannelObserver& seen, const Interval& relevant, const PerChannel& factors) {
  Interval all{0, 0};
  for (size_t c = 0; c < factors.size(); ++c) {
    const Interval range = clamped({seen.low[c], seen.high[c]}, relevant);
    all = hull(all, range * factors[c]);
  }
  return all;
}

/// Some of a layer's weights, as [output channel, tap, input channel].
struct WeightSample {
  explicit WeightSample(const Node& layer)
      : weights(layer.inputs[1]->constant->load()), is_depthwise(layer.op == Op::DepthwiseConv2D) {}

  /// The noise in the layer's result if its input is multiplied by `factors` and rounded with that `scale`.
  double noise(const ChannelObserver& input, const PerChannel& factors, double scale, double weight_noise_left) const {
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
      total += (power * scale * scale + weight_noise_left * taps * input_power * std::pow(largest / 127, 2)) *
               static_cast<double>(rows / max_rows + 1);
    }
    return total;
  }

  Tensor weights;
  bool is_depthwise;
};

class Equalizer {
 public:
  Equalizer(Graph& graph, const Ranges& ranges, Statistics& statistics, const Recipe& recipe)
      : graph_(graph), ranges_(ranges), statistics_(statistics.tensors), recipe_(recipe), builder_(graph, nullptr) {}

  /// The layer gives its result in channels of equal magnitude, and a MUL brings them back.
  void equalize_result(const Node& layer) {
    const Value* result = layer.output();
    const TensorStatistics& seen = statistics_.at(result->name);
    const Activation activation = layer.attributes[attr::activation];
    if (!is_known_well(seen) || (activation != Activation::None && !is_homogeneous(op_of(activation)))) return;
    const Interval& relevant = ranges_.relevant(*result);
    const PerChannel back = on_int16_grid(magnitudes_of(*result, seen.channels, relevant, recipe_.equalization)),
                     factors = reciprocals(back);
    const Interval range = scaled_range(seen.channels, relevant, factors),
                   plain = seen.range.least_error(relevant, recipe_);
    double power = 0;
    for (const float factor : back) power += factor * factor / static_cast<double>(back.size());
    if (std::pow(plain.width(), 2) < recipe_.equalization.least_gain * power * std::pow(range.width(), 2)) return;

    scale_operand(layer, 1, weights_spec(layer.op)->output_axis, factors);
    if (layer.input(2)) scale_operand(layer, 2, layer.inputs[2]->type.shape.rank() - 1, factors);
    const Value* restored = multiplied(result, back, layer, "#restored");
    graph_.replace(result, restored);
    graph_.set_input(restored->producer, 0, result);
    statistics_[restored->name] = std::exchange(statistics_[result->name], with_headroom(range));
  }

  /// A MUL evens out the channels of `input` as far as that helps, and the weights of `layers` make up for it.
  void equalize_input(const Value* input, const std::vector<const Node*>& layers) {
    const TensorStatistics& seen = statistics_.at(input->name);
    if (!is_known_well(seen)) return;
    const std::vector<WeightSample> weights(samples_of(layers));
    const auto noise = [&](const PerChannel& factors, const Interval& range) {
      double total = 0;
      for (const WeightSample& each : weights)
        total += each.noise(seen.channels, factors, range.width() / UINT8_MAX, recipe_.equalization.weight_noise_left);
      return total;
    };
    const PerChannel magnitudes = magnitudes_of(*input, seen.channels, {}, recipe_.equalization);
    PerChannel best;
    double least =
        noise(PerChannel(magnitudes.size(), 1), seen.range.least_error({}, recipe_)) / recipe_.equalization.least_gain;
    for (const float strength : recipe_.equalization.strengths) {
      PerChannel factors = magnitudes;
      for (float& factor : factors) factor = std::pow(factor, -strength);
      factors = on_int16_grid(factors);
      if (const double found = noise(factors, scaled_range(seen.channels, {}, factors)); found < least)
        least = found, best = factors;
    }
    if (best.empty()) return;

    const Value* even = multiplied(input, best, *layers[0], "#equalized");
    statistics_[even->name] = with_headroom(scaled_range(seen.channels, {}, best));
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

  bool is_known_well(const TensorStatistics& seen) const {
    return seen.channels.rows >= recipe_.equalization.min_rows && !seen.is_recorded;
  }

  TensorStatistics with_headroom(const Interval& range) const {
    return {RangeObserver(range * recipe_.equalization.headroom)};
  }

  const Value* multiplied(const Value* x, const PerChannel& factors, const Node& layer, const std::string& suffix) {
    builder_.set_scope(x->name, layer.origins);
    const Value* product = (builder_(x) * builder_.constant(Tensor::of({std::ssize(factors)}, factors))).value();
    graph_.rename(product, x->name + suffix);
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
  std::map<std::string, TensorStatistics>& statistics_;
  const Recipe& recipe_;
  Builder builder_;
};

}  // namespace

bool equalize_channels(Graph& graph, const Ranges& ranges, Statistics& statistics, const Recipe& recipe) {
  std::vector<const Node*> layers = graph.nodes();
  std::erase_if(layers, std::not_fn(is_scalable));
  const size_t nodes_before = graph.node_count();
  Equalizer equalizer(graph, ranges, statistics, recipe);
  for (const Node* layer : layers) equalizer.equalize_result(*layer);
  std::map<size_t, std::vector<const Node*>> by_input;
  for (const Node* layer : layers) by_input[layer->inputs[0]->id].push_back(layer);
  for (const auto& [id, readers] : by_input) {
    if (!readers[0]->inputs[0]->constant) equalizer.equalize_input(readers[0]->inputs[0], readers);
  }
  return graph.node_count() > nodes_before;
}

}  // namespace circlet::quantizer
