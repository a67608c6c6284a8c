#include "quantize/precision/equalization.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/build/op_builders.h"

namespace circlet::quantizer {
namespace {

constexpr const char* restored_suffix = "#restored";

/// At most 1, and whole codes of int16, so that the MUL's constant loses nothing.
PerChannel on_int16_grid(PerChannel factors) {
  for (const float largest = std::ranges::max(factors); float& factor : factors)
    factor = std::max(std::round(factor / largest * INT16_MAX), 1.0F) / INT16_MAX;
  return factors;
}

bool has_homogeneous_activation(const Node& node) {
  const Activation fused = node.attributes[attr::activation];
  return fused == Activation::None || is_homogeneous(op_of(fused));
}

/// The scalable layers that read each tensor, in the order of the tensors.
std::map<size_t, std::vector<const Node*>> layers_by_input(const Graph& graph, const Recipe& recipe) {
  std::map<size_t, std::vector<const Node*>> found;
  for (const Node* node : graph.nodes()) {
    if (is_scalable(*node, recipe) && !node->inputs[0]->constant) found[node->inputs[0]->id].push_back(node);
  }
  return found;
}

double gain_needed(const TensorStatistics& seen, const EqualizationGoal& goal, const Recipe::Equalization& recipe) {
  if (seen.is_recorded || seen.channels.rows == 0) return INFINITY;
  return goal.is_needed && seen.channels.rows >= recipe.min_rows ? recipe.least_gain : recipe.sure_gain;
}

/// A table that is shared would be stored twice.
bool looks_up_scalable_rows(const Node& node, const Recipe& recipe) {
  if (node.op != Op::Gather || node.attributes[attr::axis] != 0 || recipe.weights.keeps_grids) return false;
  const Value& table = *node.inputs[0];
  return table.constant && table.has_one_use() && table.type.dtype == DType::F32 && table.type.shape.rank() == 2 &&
         table.constant->size() >= recipe.weights.min_elements;
}

/// The layers whose results become the channels of a tensor, through operators that let a factor on a channel pass.
class ChannelSources {
 public:
  ChannelSources(const Value& value, const Recipe& recipe) : recipe_(recipe) { is_whole_ = trace(value, 0); }

  bool is_whole() const { return is_whole_; }
  bool is_bounded() const { return is_bounded_; }

  /// Behind a RELU6, a channel can only grow, and no further than it stays below 6 anyway.
  PerChannel adjusted(PerChannel factors, const ChannelObserver& seen) const {
    const float top = std::ranges::max(seen.high) * static_cast<float>(recipe_.equalization.headroom);
    for (size_t c = 0; is_bounded_ && c < factors.size(); ++c)
      factors[c] = std::max(std::min(factors[c], std::min(top, 6.0F) / (2 * seen.high[c])), 1.0F);
    return factors;
  }

  void scale(Graph& graph, Statistics& statistics, const PerChannel& factors) const {
    for (const auto& [layer, first] : layers_) {
      const auto begin = factors.begin() + first;
      scale_output_channels(graph, *layer, {begin, begin + layer->output()->type.shape.back().value()});
    }
    for (const Value* value : tensors_) statistics.tensors.erase(value->name);
  }

 private:
  /// The channels of `value` are those from `first` on.
  bool trace(const Value& value, int64_t first) {
    constexpr size_t max_tensors = 64;
    const Node* node = value.producer;
    if (!node || node->outputs.size() != 1 || value.output_count > 0 || tensors_.size() > max_tensors) return false;
    tensors_.push_back(&value);
    if (!has_homogeneous_activation(*node)) {
      if (node->attributes[attr::activation] != Activation::Relu6) return false;
      is_bounded_ = true;
    }
    if (weights_spec(node->op)) return layers_.emplace_back(node, first), is_scalable(*node, recipe_);
    const int64_t last = value.type.shape.rank() - 1;
    if (node->op == Op::Concatenation && resolve_axis(node->attributes[attr::axis], last + 1) == last) {
      return std::ranges::all_of(node->inputs, [&](const Value* part) {
        return part->has_one_use() && trace(*part, std::exchange(first, first + part->type.shape.back().value()));
      });
    }
    const bool is_pointwise = has(node->op, Trait::Elementwise) && node->inputs.size() == 1 && is_homogeneous(node->op);
    const bool is_spatial = node->op == Op::Pad || node->op == Op::MaxPool2D || node->op == Op::AveragePool2D ||
                            node->op == Op::ResizeNearest || node->op == Op::ResizeBilinear || node->op == Op::Reshape;
    const Value& operand = *node->inputs[0];
    return (is_pointwise || is_spatial) && operand.has_one_use() && !operand.type.shape.empty() &&
           operand.type.shape.back() == value.type.shape.back() && trace(operand, first);
  }

  const Recipe& recipe_;
  std::vector<std::pair<const Node*, int64_t>> layers_;
  std::vector<const Value*> tensors_;
  bool is_bounded_ = false, is_whole_ = false;
};

class Equalizer {
 public:
  Equalizer(Graph& graph, const Ranges& ranges, Statistics& statistics, const EqualizationGoal& goal,
            const Recipe& recipe)
      : graph_(graph),
        ranges_(ranges),
        statistics_(statistics.tensors),
        goal_(goal),
        recipe_(recipe),
        builder_(graph, nullptr) {}

  /// The layer gives its result in channels of equal magnitude, and a MUL brings them back. A class that never won in
  /// calibration may win later, so scores stay as they are.
  void equalize_result(const Node& layer) {
    const Value* result = layer.output();
    const TensorStatistics& seen = statistics_.at(result->name);
    if (seen.channels.rows < recipe_.equalization.min_rows || seen.is_recorded || !has_homogeneous_activation(layer) ||
        ranges_.decides_output(*result))
      return;
    const Interval& relevant = ranges_.relevant(*result);
    const auto noise = [&](const PerChannel& back, const PerChannel& importances) {
      double power = 0;
      for (size_t c = 0; c < back.size(); ++c)
        power += std::pow(back[c] * (importances.empty() ? 1 : importances[c]), 2);
      return power * std::pow(scaled_range(seen.channels, relevant, reciprocals(back)).width(), 2);
    };
    const PerChannel importances = importances_of(*result);
    const PerChannel by_weights = on_int16_grid(magnitudes_of(*result, seen.channels, relevant, importances, recipe_));
    PerChannel back = on_int16_grid(magnitudes_of(*result, seen.channels, relevant, {}, recipe_));
    const double plain =
        static_cast<double>(back.size()) * std::pow(seen.range.least_error(relevant, recipe_).width(), 2);
    if (noise(by_weights, importances) * recipe_.equalization.sure_gain < noise(back, importances)) {
      back = by_weights;
    } else if (plain < recipe_.equalization.least_gain * noise(back, {})) {
      return;
    }

    const Interval range = scaled_range(seen.channels, relevant, reciprocals(back));
    scale_output_channels(graph_, layer, reciprocals(back));
    for_8_bits.insert(restore(layer, back, range)->name);
  }

  /// The same for the columns of an embedding table, which has only one scale.
  void equalize_table(const Node& lookup) {
    const Tensor table = lookup.inputs[0]->constant->load();
    const std::span<const float> elements = table.as<const float>();
    PerChannel magnitudes(table.extents()[1], std::numeric_limits<float>::min());
    for (size_t row = 0; row < elements.size(); row += magnitudes.size()) {
      for (size_t c = 0; c < magnitudes.size(); ++c)
        magnitudes[c] = std::max(magnitudes[c], std::abs(elements[row + c]));
    }
    const PerChannel back = on_int16_grid(magnitudes);
    const auto [low, high] = std::ranges::minmax(elements);
    const double largest = std::max(-low, high);
    double noise = 0;
    for (const float factor : back) noise += std::pow(2 * largest * factor, 2) / static_cast<double>(back.size());
    if (!(std::pow(high - low, 2) > recipe_.equalization.least_gain * noise)) return;
    scale_operand(graph_, lookup, 0, 1, reciprocals(back));
    restore(lookup, back, {-largest, largest});
  }

  /// A MUL evens out the channels of the layers' input as far as that helps, and their weights make up for it.
  void equalize_input(const std::vector<const Node*>& layers) {
    const Value* input = layers[0]->inputs[0];
    const TensorStatistics& seen = statistics_.at(input->name);
    const double needed = gain_needed(seen, goal_, recipe_.equalization);
    if (std::isinf(needed)) return;
    const auto [factors, gain] = best_factors(*input, seen, layers, goal_.resolution, on_int16_grid, recipe_);
    if (gain < needed) return;

    const Value* even = multiplied(input, factors, *layers[0], "#equalized");
    const Resolution exact_input{INFINITY, goal_.resolution.weights};
    if (best_factors(*input, seen, layers, exact_input, on_int16_grid, recipe_).gain < recipe_.equalization.sure_gain)
      for_8_bits.insert(even->name);
    statistics_[even->name] = with_headroom(scaled_range(seen.channels, {}, factors));
    for (const Node* layer : layers) {
      graph_.set_input(layer, 0, even);
      scale_input_channels(graph_, *layer, reciprocals(factors));
    }
  }

  std::set<std::string> for_8_bits;

 private:
  TensorStatistics with_headroom(const Interval& range) const {
    return {RangeObserver(range * recipe_.equalization.headroom)};
  }

  /// `range` is that of the node's result, whose channels have been divided by `back`.
  const Value* restore(const Node& node, const PerChannel& back, const Interval& range) {
    const Value *result = node.output(), *restored = multiplied(result, back, node, restored_suffix);
    graph_.replace(result, restored);
    graph_.set_input(restored->producer, 0, result);
    statistics_[restored->name] = std::exchange(statistics_[result->name], with_headroom(range));
    return restored;
  }

  const Value* multiplied(const Value* x, const PerChannel& factors, const Node& layer, const std::string& suffix) {
    builder_.set_scope(x->name, layer.origins);
    const Value* product = (builder_(x) * builder_.constant(Tensor::of({std::ssize(factors)}, factors))).value();
    graph_.rename(product, x->name + suffix);
    return product;
  }

  Graph& graph_;
  const Ranges& ranges_;
  std::map<std::string, TensorStatistics>& statistics_;
  const EqualizationGoal& goal_;
  const Recipe& recipe_;
  Builder builder_;
};

}  // namespace

bool equalize_across_layers(Graph& graph, Statistics& statistics, const EqualizationGoal& goal, const Recipe& recipe) {
  bool changed = false;
  for (const auto& [id, layers] : layers_by_input(graph, recipe)) {
    const Value& input = *layers[0]->inputs[0];
    const ChannelSources sources(input, recipe);
    const TensorStatistics* seen = statistics.of(input);
    if (!sources.is_whole() || input.uses.size() != layers.size() || !seen) continue;
    // A RELU6 clips a channel that has grown as soon as it is louder than it was in calibration.
    const double needed = std::max(gain_needed(*seen, goal, recipe.equalization),
                                   sources.is_bounded() ? recipe.equalization.sure_gain : 0);
    if (std::isinf(needed)) continue;
    const auto adjust = [&](PerChannel factors) { return sources.adjusted(std::move(factors), seen->channels); };
    const auto [factors, gain] = best_factors(input, *seen, layers, goal.resolution, adjust, recipe);
    if (gain < needed) continue;
    sources.scale(graph, statistics, factors);
    for (const Node* layer : layers) scale_input_channels(graph, *layer, reciprocals(factors));
    changed = true;
  }
  return changed;
}

std::set<std::string> equalize_channels(Graph& graph, const Ranges& ranges, Statistics& statistics,
                                        const EqualizationGoal& goal, const Recipe& recipe) {
  Equalizer equalizer(graph, ranges, statistics, goal, recipe);
  for (const Node* node : graph.nodes()) {
    if (goal.is_needed && is_scalable(*node, recipe)) equalizer.equalize_result(*node);
    if (goal.includes_tables && looks_up_scalable_rows(*node, recipe)) equalizer.equalize_table(*node);
  }
  for (const auto& [id, layers] : layers_by_input(graph, recipe)) equalizer.equalize_input(layers);
  return equalizer.for_8_bits;
}

bool remove_idle_factors(Graph& graph, const std::set<std::string>& factors, const Precisions& precisions,
                         Statistics& statistics) {
  bool changed = false;
  for (const Node* mul : graph.nodes()) {
    if (mul->op != Op::Mul || !factors.contains(mul->output()->name)) continue;
    const Value *operand = mul->inputs[0], *product = mul->output();
    const bool restores = product->name.ends_with(restored_suffix);
    const std::vector<Use> layers = restores ? std::vector{Use{operand->producer, 0}} : product->uses;
    const auto is_narrower = [&](const Use& layer) {
      return bit_width(precisions.of(layer.node)) < bit_width(precisions.of(mul));
    };
    if (std::ranges::any_of(layers, is_narrower)) continue;
    const Tensor numbers = mul->inputs[1]->constant->load();
    const PerChannel each(numbers.as<float>().begin(), numbers.as<float>().end());
    for (const Use& layer : layers) (restores ? scale_output_channels : scale_input_channels)(graph, *layer.node, each);
    if (restores) statistics.tensors[operand->name] = statistics.tensors.at(product->name);
    graph.replace(product, operand);
    graph.erase(mul);
    changed = true;
  }
  return changed;
}

}  // namespace circlet::quantizer
