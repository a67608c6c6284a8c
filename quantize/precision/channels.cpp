#include "quantize/precision/channels.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "interpreter/evaluate.h"
#include "interpreter/fast/simd/simd.h"
#include "ir/ops/window.h"
#include "quantize/weights/rounding.h"

namespace circlet::quantizer {
namespace {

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

/// As by squeeze-and-excitation. Such a gate has one value for a whole sample, so a channel may have been shut in all.
bool is_gated_by_channel(const Value& value) {
  const Node* node = value.producer;
  return node && node->op == Op::Mul && std::ranges::any_of(node->inputs, [&](const Value* gate) {
           const Shape& shape = gate->type.shape;
           return !gate->constant && shape != value.type.shape && !shape.empty() &&
                  shape.back() == value.type.shape.back();
         });
}

bool reads_channels(const Node& layer) {
  if (!weights_spec(layer.op) || layer.op == Op::TransposeConv || is_grouped_convolution(layer.view())) return false;
  const Value *input = layer.inputs[0], *weights = layer.inputs[1];
  return weights->constant && weights->type.dtype == DType::F32 && !input->type.shape.empty() &&
         weights->type.shape[weights_spec(layer.op)->input_axis] == input->type.shape.back();
}

/// Moments that held for the old weights count as those of the new ones.
void scale_weights(Graph& graph, Statistics& statistics, const Node& layer, int64_t axis, const PerChannel& factors) {
  const auto then = statistics.weights_at_moments.find(layer.output()->name);
  const bool is_current =
      then != statistics.weights_at_moments.end() && then->second.identity() == layer.inputs[1]->constant->identity();
  scale_operand(graph, layer, 1, axis, factors);
  if (is_current) then->second = *layer.inputs[1]->constant;
}

}  // namespace

/// Every so many rows of a layer's weights, as [output channel, tap, input channel].
class SampledWeights::Sample {
 public:
  explicit Sample(const Node& layer) : is_depthwise_(layer.op == Op::DepthwiseConv2D) {
    const Tensor weights = layer.inputs[1]->constant->load();
    const int64_t rows = weights.extents()[0];
    depth_ = weights.size() / rows, skip_ = rows / 128 + 1;
    elements_.reserve(fast::parts_of(rows, skip_) * depth_);
    for (int64_t row = 0; row < rows; row += skip_)
      std::ranges::copy(weights.as<float>().subspan(row * depth_, depth_), std::back_inserter(elements_));
  }

  void add_squares(PerChannel& squares) const {
    for (auto weight = elements_.begin(); weight != elements_.end();) {
      for (float& square : squares) square += *weight * *weight * static_cast<float>(skip_), ++weight;
    }
  }

  /// The noise in the layer's result if its input is multiplied by `factors` and rounded with that `scale`.
  double noise(const ChannelObserver& input, const PerChannel& factors, double scale, double largest_code,
               const Recipe& recipe) const {
    const PerChannel growth = reciprocals(factors);
    const int64_t channels = std::ssize(factors), taps = depth_ / channels;
    double input_power = 0, total = 0;
    for (int64_t c = 0; c < channels && !is_depthwise_; ++c) input_power += input.variance(c) * factors[c] * factors[c];
    const double weight_noise = recipe.equalization.weight_noise_left * static_cast<double>(taps) * input_power;
    const fast::CombineLoop multiply = fast::simd().combine_loop(Op::Mul);
    std::vector<float> grown(depth_);
    for (size_t start = 0; start < elements_.size(); start += depth_) {
      multiply({{{&elements_[start], channels}}, {{growth.data(), 0}}, {grown.data(), channels}, taps, channels});
      total += fast::sum_of_squares(grown) * scale * scale +
               weight_noise * std::pow(fast::summary_of(grown).magnitude() / largest_code, 2);
    }
    return total * static_cast<double>(skip_);
  }

 private:
  bool is_depthwise_;
  int64_t depth_, skip_;
  std::vector<float> elements_;
};

const SampledWeights::Sample& SampledWeights::of(const Node& layer) {
  std::shared_ptr<const Sample>& sample = by_weights_[{layer.inputs[1], layer.op}];
  if (!sample) sample = std::make_shared<const Sample>(layer);
  return *sample;
}

PerChannel reciprocals(PerChannel factors) {
  for (float& factor : factors) factor = 1 / factor;
  return factors;
}

Interval scaled_range(const ChannelObserver& seen, const Interval& relevant, const PerChannel& factors) {
  Interval all{0, 0};
  for (size_t c = 0; c < factors.size(); ++c) {
    const Interval range = clamped({seen.low[c], seen.high[c]}, relevant);
    all = hull(all, range * factors[c]);
  }
  return all;
}

PerChannel importances_of(const Value& value, SampledWeights& weights) {
  constexpr size_t max_tensors = 8;
  PerChannel squares(value.type.shape.back().value());
  std::vector<const Value*> alike{&value};
  for (size_t i = 0; i < std::min(alike.size(), max_tensors); ++i) {
    for (const auto& [reader, operand] : alike[i]->uses) {
      if (operand == 0 && reads_channels(*reader)) weights.of(*reader).add_squares(squares);
      const bool keeps_channels = (has(reader->op, Trait::Elementwise) || reader->op == Op::Pad) &&
                                  reader->output()->type.shape.back() == value.type.shape.back();
      if (keeps_channels && std::ranges::count(alike, reader->output()) == 0) alike.push_back(reader->output());
    }
  }
  if (std::ranges::max(squares) == 0) return {};
  for (float& square : squares) square = std::sqrt(square) + 1e-20F;
  return squares;
}

PerChannel magnitudes_of(const Value& value, const ChannelObserver& seen, const Interval& relevant,
                         const PerChannel& importances, const Recipe& recipe) {
  const Recipe::Equalization& rooms = recipe.equalization;
  const auto importance = [&](size_t c) { return importances.empty() ? 1 : importances[c]; };
  PerChannel magnitudes, sorted;
  for (size_t c = 0; c < seen.low.size(); ++c) {
    magnitudes.push_back(static_cast<float>(clamped({seen.low[c], seen.high[c]}, relevant).magnitude()));
    sorted.push_back(magnitudes[c] * importance(c));
  }
  std::ranges::sort(sorted);
  const auto quantile = [&](double share) {
    return sorted[static_cast<size_t>(share * static_cast<double>(sorted.size()))];
  };
  const bool is_rectified = is_gated_by_channel(value) ||
                            (follows_rectifier(value) &&
                             -std::ranges::min(seen.low) < rooms.rectified_asymmetry * std::ranges::max(seen.high));
  const float room = (is_rectified ? quantile(rooms.rectified_quantile) : rooms.room_of_median * quantile(0.5)) +
                     rooms.room_of_loudest * sorted.back();
  const float loudest = std::ranges::max(magnitudes);
  for (size_t c = 0; c < magnitudes.size(); ++c) magnitudes[c] += std::min(room / importance(c), 2 * loudest) + 1e-20F;
  return magnitudes;
}

bool is_scalable(const Node& layer, const Recipe& recipe) {
  if (!reads_channels(layer) || layer.output()->type.dtype != DType::F32 ||
      (layer.input(2) && !layer.inputs[2]->constant))
    return false;
  // Shared weights would be stored twice.
  if (!layer.inputs[1]->has_one_use()) return false;
  return !recipe.weights.keeps_grids || !grid_of(layer.inputs[1]->constant->load(), weights_spec(layer.op)->output_axis,
                                                 {DType::I8, Granularity::Channel});
}

bool has_homogeneous_activation(const Node& node) {
  const Activation fused = node.attributes[attr::activation];
  return fused == Activation::None || is_homogeneous(op_of(fused));
}

std::map<size_t, std::vector<const Node*>> scalable_layers_by_input(const Graph& graph, const Recipe& recipe) {
  std::map<size_t, std::vector<const Node*>> found;
  for (const Node* node : graph.nodes()) {
    if (is_scalable(*node, recipe) && !node->inputs[0]->constant) found[node->inputs[0]->id].push_back(node);
  }
  return found;
}

void scale_operand(Graph& graph, const Node& layer, size_t operand, int64_t axis, const PerChannel& factors) {
  const Value& old = *layer.inputs[operand];
  Ints extents(old.type.shape.rank(), 1);
  extents[axis] = std::ssize(factors);
  const auto make = [source = *old.constant, along = Tensor::of(extents, factors)] {
    return evaluate(Op::Mul, std::array{source.load(), along}, {})[0];
  };
  graph.set_input(
      &layer, operand,
      graph.add_constant(old.name, Constant(DType::F32, old.constant->extents(), make, old.constant->steps() + 1)));
}

void scale_input_channels(Graph& graph, Statistics& statistics, const std::vector<const Node*>& layers,
                          const PerChannel& factors) {
  std::map<std::shared_ptr<const InputMoments>, std::shared_ptr<const InputMoments>> divided;
  for (const Node* layer : layers) {
    scale_weights(graph, statistics, *layer, weights_spec(layer->op)->input_axis, factors);
    const auto moments = statistics.moments.find(layer->output()->name);
    if (moments == statistics.moments.end()) continue;
    auto& shared = divided[moments->second];
    if (!shared) shared = std::make_shared<const InputMoments>(moments->second->divided_by(factors));
    moments->second = shared;
  }
}

void scale_output_channels(Graph& graph, Statistics& statistics, const Node& layer, const PerChannel& factors) {
  scale_weights(graph, statistics, layer, weights_spec(layer.op)->output_axis, factors);
  if (layer.input(2)) scale_operand(graph, layer, 2, layer.inputs[2]->type.shape.rank() - 1, factors);
}

Gain best_factors(const Value& input, const TensorStatistics& seen, const std::vector<const Node*>& layers,
                  const Resolution& resolution, const std::function<PerChannel(PerChannel)>& adjust,
                  SampledWeights& weights, const Recipe& recipe) {
  const auto noise = [&](const PerChannel& factors, const Interval& range) {
    double total = 0;
    for (const Node* layer : layers)
      total += weights.of(*layer).noise(seen.channels, factors, range.width() / resolution.activations,
                                        resolution.weights, recipe);
    return total;
  };
  const double before = noise(PerChannel(seen.channels.low.size(), 1), seen.range.least_error({}, recipe));
  Gain best;
  for (const PerChannel& importances : {PerChannel(), importances_of(input, weights)}) {
    const PerChannel magnitudes = magnitudes_of(input, seen.channels, {}, importances, recipe);
    // It leaves quiet channels less room, so it has to be clearly better.
    const double needed = importances.empty() ? 1 : best.gain * recipe.equalization.sure_gain;
    for (const float strength : recipe.equalization.strengths) {
      PerChannel factors = magnitudes;
      for (const float top = std::ranges::max(magnitudes); float& factor : factors)
        factor = std::pow(top / factor, strength);
      factors = adjust(factors);
      const double gain = before / noise(factors, scaled_range(seen.channels, {}, factors));
      if (gain > std::max(best.gain, needed)) best = {factors, gain};
    }
  }
  return best;
}

}  // namespace circlet::quantizer
