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

/// A table that is shared would be stored twice.
bool looks_up_scalable_rows(const Node& node, const Recipe& recipe) {
  if (node.op != Op::Gather || node.attributes[attr::axis] != 0 || recipe.weights.keeps_grids) return false;
  const Value& table = *node.inputs[0];
  return table.constant && table.has_one_use() && table.type.dtype == DType::F32 && table.type.shape.rank() == 2 &&
         table.constant->size() >= recipe.weights.min_elements;
}

class Equalizer {
 public:
  Equalizer(Graph& graph, const Ranges& ranges, Statistics& statistics, const EqualizationGoal& goal,
            const Recipe& recipe)
      : graph_(graph),
        ranges_(ranges),
        statistics_(statistics),
        goal_(goal),
        recipe_(recipe),
        builder_(graph, nullptr) {}

  /// The layer gives its result in channels of equal magnitude, and a MUL brings them back. A class that never won in
  /// calibration may win later, so scores stay as they are.
  void equalize_result(const Node& layer) {
    const Value* result = layer.output();
    const TensorStatistics& seen = statistics_.tensors.at(result->name);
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
    const PerChannel importances = importances_of(*result, weights_);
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
    scale_output_channels(graph_, statistics_, layer, reciprocals(back));
    for_8_bits.insert(restore(layer, back, range)->name);
  }

  /// The same for the columns of an embedding table, which has only one scale.
  void equalize_table(const Node& lookup) {
    ChannelObserver columns;
    columns.add(lookup.inputs[0]->constant->load());
    PerChannel magnitudes(columns.low.size(), std::numeric_limits<float>::min());
    for (size_t c = 0; c < magnitudes.size(); ++c)
      magnitudes[c] = std::max({magnitudes[c], -columns.low[c], columns.high[c]});
    const PerChannel back = on_int16_grid(magnitudes);
    const float low = std::ranges::min(columns.low), high = std::ranges::max(columns.high);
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
    const TensorStatistics& seen = statistics_.tensors.at(input->name);
    const double needed = gain_needed(seen, goal_, recipe_.equalization);
    if (std::isinf(needed)) return;
    const auto [factors, gain] = best_factors(*input, seen, layers, goal_.resolution, on_int16_grid, weights_, recipe_);
    if (gain < needed) return;

    const Value* even = multiplied(input, factors, *layers[0], "#equalized");
    const Resolution exact_input{INFINITY, goal_.resolution.weights};
    if (best_factors(*input, seen, layers, exact_input, on_int16_grid, weights_, recipe_).gain <
        recipe_.equalization.sure_gain)
      for_8_bits.insert(even->name);
    statistics_.tensors[even->name] = with_headroom(scaled_range(seen.channels, {}, factors));
    for (const Node* layer : layers) graph_.set_input(layer, 0, even);
    scale_input_channels(graph_, statistics_, layers, reciprocals(factors));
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
    statistics_.tensors[restored->name] = std::exchange(statistics_.tensors[result->name], with_headroom(range));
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
  Statistics& statistics_;
  const EqualizationGoal& goal_;
  const Recipe& recipe_;
  Builder builder_;
  SampledWeights weights_;
};

}  // namespace

double gain_needed(const TensorStatistics& seen, const EqualizationGoal& goal, const Recipe::Equalization& recipe) {
  if (seen.is_recorded || seen.channels.rows == 0) return INFINITY;
  return goal.is_needed && seen.channels.rows >= recipe.min_rows ? recipe.least_gain : recipe.sure_gain;
}

std::set<std::string> equalize_channels(Graph& graph, const Ranges& ranges, Statistics& statistics,
                                        const EqualizationGoal& goal, const Recipe& recipe) {
  Equalizer equalizer(graph, ranges, statistics, goal, recipe);
  for (const Node* node : graph.nodes()) {
    if (goal.is_needed && is_scalable(*node, recipe)) equalizer.equalize_result(*node);
    if (goal.includes_tables && looks_up_scalable_rows(*node, recipe)) equalizer.equalize_table(*node);
  }
  for (const auto& [id, layers] : scalable_layers_by_input(graph, recipe)) equalizer.equalize_input(layers);
  return equalizer.for_8_bits;
}

bool remove_idle_factors(Graph& graph, const std::set<std::string>& factors, const Precisions& precisions,
                         Statistics& statistics) {
  bool changed = false;
  for (const Node* mul : graph.nodes()) {
    if (mul->op != Op::Mul || !factors.contains(mul->output()->name)) continue;
    const Value *operand = mul->inputs[0], *product = mul->output();
    const bool restores = product->name.ends_with(restored_suffix);
    std::vector<const Node*> layers;
    for (const Use& use : restores ? std::vector{Use{operand->producer, 0}} : product->uses) layers.push_back(use.node);
    const auto is_narrower = [&](const Node* layer) {
      return bit_width(precisions.of(layer)) < bit_width(precisions.of(mul));
    };
    if (std::ranges::any_of(layers, is_narrower)) continue;
    const Tensor numbers = mul->inputs[1]->constant->load();
    const PerChannel each(numbers.as<float>().begin(), numbers.as<float>().end());
    if (restores) {
      scale_output_channels(graph, statistics, *layers[0], each);
      statistics.tensors[operand->name] = statistics.tensors.at(product->name);
    } else {
      scale_input_channels(graph, statistics, layers, each);
    }
    graph.replace(product, operand);
    graph.erase(mul);
    changed = true;
  }
  return changed;
}

}  // namespace circlet::quantizer
