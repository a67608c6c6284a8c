#include "quantize/calibration/ranges.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "ir/analysis/constants.h"
#include "passes/legalize/masks.h"

namespace circlet::quantizer {
namespace {

/// One bit of sixteen keeps samples that reach further than the calibration data from being clipped.
constexpr double wide_headroom = 2;
/// Outliers leave the other elements few bits, and are about as large in every sample.
constexpr double headroom_of_outliers = 1.25;

bool gives_whole_numbers(Op op) {
  using enum Op;
  return op == Floor || op == Ceil || op == Round || op == FloorDiv || op == FloorMod;
}

}  // namespace

bool picks_elements(const Node& node) {
  const QuantizationRule rule = info(node.op).quantization;
  const bool mixes = node.op == Op::AveragePool2D || node.op == Op::ResizeBilinear || node.op == Op::ScatterNd;
  return (rule == QuantizationRule::SameScale || rule == QuantizationRule::SharedScale) && !mixes;
}

Ranges::Ranges(const Graph& graph, const Statistics& statistics, QuantizationScheme scheme)
    : statistics_(statistics), scheme_(scheme), relevant_(graph.value_count()), narrow_(relevant_), wide_(relevant_) {
  std::vector<const Value*> computed = graph.inputs(), constants;
  for (const Node* node : graph.nodes()) {
    computed = concatenated(std::move(computed), node->outputs);
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      if (node->inputs[i] && node->inputs[i]->constant && role_of(node->op, i) == OperandRole::Data)
        constants.push_back(node->inputs[i]);
    }
  }
  // Each tensor comes after all that is computed from it.
  std::ranges::reverse(computed);
  for (const Value* value : concatenated(computed, constants)) {
    if (value->type.dtype != DType::F32) continue;
    Interval relevant = value->output_count > 0 || value->uses.empty() ? Interval() : Interval{0, 0};
    for (const Use& use : value->uses) relevant = hull(relevant, relevant_to(use));
    relevant_[value->id] = relevant;
    narrow_[value->id] = range_of(*value, false);
    wide_[value->id] = value->constant ? narrow_[value->id] : range_of(*value, true);
  }
}

Interval Ranges::extremes_of(const Value& value) const {
  if (value.constant) {
    const Tensor elements = value.constant->load();
    if (elements.size() == 0) return {0, 0};
    const auto [low, high] = std::ranges::minmax(elements.as<const float>());
    return {low, high};
  }
  const auto found = statistics_.find(&value);
  require(found != statistics_.end(), "tensor {} has no recorded range: give samples with --calibration",
          quote(value.name));
  return hull(found->second.range.extremes(), {0, 0});
}

Interval Ranges::relevant_to(const Use& use) const {
  const Node& node = *use.node;
  if (node.op == Op::Shape) return {0, 0};
  if (!node.is_pure()) return {};
  const Interval& next = relevant_[node.output()->id];
  if (picks_elements(node)) return node.op == Op::TopK ? Interval() : next;
  const bool passes_floor = std::isfinite(next.low) && node.attributes[attr::activation] == Activation::None;
  switch (node.op) {
    case Op::Relu: return {0, INFINITY};
    case Op::Relu6: return {0, 6};
    case Op::HardSwish: return {-3, INFINITY};
    case Op::Gelu: return {-4.5, INFINITY};
    case Op::Logistic: return {-10, 10};
    case Op::Tanh: return {-5, 5};
    case Op::Softmax: {
      // So far below its row's maximum, an element has no weight in 16 bits.
      constexpr double depth = 11;
      const auto found = statistics_.find(node.inputs[0]);
      const std::optional<double> peak = found == statistics_.end() ? std::nullopt : found->second.lowest_peak;
      return peak && node.attributes[attr::beta] > 0 ? Interval{*peak - depth / node.attributes[attr::beta], INFINITY}
                                                     : Interval();
    }
    case Op::Add:
      return passes_floor
                 ? Interval{next.low - wide_headroom * std::max(extremes_of(*node.inputs[1 - use.operand]).high, 0.0),
                            INFINITY}
                 : Interval();
    case Op::Mul: {
      // A mask is multiplied by zeros and ones.
      const bool is_mask = constant_scalar(*node.inputs[use.operand]).value_or(0) <= mildest_mask;
      const double factor = is_mask ? 1 : constant_scalar(*node.inputs[1 - use.operand]).value_or(0);
      return passes_floor && factor > 0 ? Interval{next.low / factor, INFINITY} : Interval();
    }
    default: return {};
  }
}

Interval Ranges::range_of(const Value& value, bool is_wide) const {
  const Interval &relevant = relevant_[value.id], extremes = clamped(extremes_of(value), relevant);
  if (value.constant) return extremes;
  // It takes the range of what it will become a part of, and so needs no QUANTIZE on the way.
  if (const Node* user = value.has_one_use() ? value.uses[0].node : nullptr;
      user && picks_elements(*user) && user->outputs.size() == 1)
    return (is_wide ? wide_ : narrow_)[user->output()->id];
  const TensorStatistics& seen = statistics_.at(&value);
  if (seen.is_given) return extremes;
  const double headroom = std::isinf(relevant.low) && seen.range.has_outliers() ? headroom_of_outliers : wide_headroom;
  if (is_wide) return {headroom * extremes.low, headroom * extremes.high};
  // The largest outputs are those that a user looks for, and clipping would make them equal.
  return value.output_count > 0 ? extremes : seen.range.least_error(relevant);
}

Type Ranges::type_of(const Value& value, DType dtype) const {
  const Op op = value.producer ? value.producer->op : Op::Opaque;
  if (info(op).quantization == QuantizationRule::FixedRange)
    return {dtype, value.type.shape, shared(fixed_quantization(op, dtype, scheme_))};
  const auto [low, high] = (dtype == DType::I16 ? wide_ : narrow_)[value.id];
  require(std::isfinite(low) && std::isfinite(high), "tensor {} holds an infinity, which no integer does",
          quote(value.name));
  Quantization parameters = quantization_covering(low, high, dtype);
  if (gives_whole_numbers(op)) parameters.scales[0] = std::ceil(parameters.scales[0]);
  return {dtype, value.type.shape, shared(std::move(parameters))};
}

}  // namespace circlet::quantizer
