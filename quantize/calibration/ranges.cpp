#include "quantize/calibration/ranges.h"

#include <algorithm>
#include <cmath>

#include "interpreter/fast/simd/simd.h"
#include "ir/analysis/constants.h"

namespace circlet::quantizer {
namespace {

/// Each comes after all that is computed from it.
std::vector<const Value*> float_tensors_from_the_end(const Graph& graph) {
  std::vector<const Value*> tensors = computed_values(graph);
  std::ranges::reverse(tensors);
  for (const Node* node : graph.nodes()) {
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      if (node->inputs[i] && node->inputs[i]->constant && role_of(node->op, i) == OperandRole::Data)
        tensors.push_back(node->inputs[i]);
    }
  }
  std::erase_if(tensors, [](const Value* value) { return value->type.dtype != DType::F32; });
  return tensors;
}

/// Whether the largest elements of its operand give the largest of its result.
bool keeps_order(const Node& node) {
  const bool scales = node.op == Op::Mul && constant_scalar(*node.inputs[1]);
  return selects(node.op) || scales || info(node.op).quantization == QuantizationRule::FixedRange;
}

/// Whether it is the SUB or the REDUCE_MAX of exp(x - max(x)), with which a decomposed softmax begins.
bool starts_softmax(const Node& node) {
  const Node* next = node.output()->has_one_use() ? node.output()->uses[0].node : nullptr;
  if (!next || node.op == Op::ReduceMax) return next && next->op == Op::Sub && starts_softmax(*next);
  const Node* peak = node.op == Op::Sub ? node.inputs[1]->producer : nullptr;
  return next->op == Op::Exp && peak && peak->op == Op::ReduceMax && peak->inputs[0] == node.inputs[0];
}

/// Whether each place of its result comes from the same place of its operands alone.
bool is_pointwise(const Node& node) {
  const Shape* filter = node.op == Op::Conv2D ? &node.inputs[1]->type.shape : nullptr;
  return has(node.op, Trait::Elementwise) || selects(node.op) || node.op == Op::FullyConnected ||
         (filter && (*filter)[1] == 1 && (*filter)[2] == 1);
}

/// A table spans its operand's range with a fixed number of entries, so room would cost it more than some bits.
bool is_read_by_table(const Use& use) {
  const Op op = use.node->op;
  return has(op, Trait::Normalizes) || op == Op::Softmax ||
         (has(op, Trait::Elementwise) && use.node->inputs.size() == 1 && !is_homogeneous(op));
}

/// Of few elements, the shorter tail may be short by chance.
Interval with_equal_tails(const Interval& range) {
  const double longer = range.magnitude();
  return std::min(-range.low, range.high) > longer / 2 ? Interval{-longer, longer} : range;
}

}  // namespace

Ranges::Ranges(const Model& model, const ScaleGroups& groups, const Statistics& statistics, const Target& target,
               const Recipe& recipe)
    : groups_(groups), statistics_(statistics), target_(target), recipe_(recipe) {
  for (const Graph& graph : model.graphs) {
    for (const Value* value : float_tensors_from_the_end(graph)) {
      if (relevant_.contains(value)) continue;
      Interval relevant = value->output_count > 0 || value->uses.empty() ? Interval() : Interval{0, 0};
      for (const Use& use : value->uses) relevant = hull(relevant, relevant_to(use));
      relevant_[value] = relevant;
      const auto decides = [&](const Use& use) {
        const Node& node = *use.node;
        return node.op == Op::ArgMax || node.op == Op::TopK || (keeps_order(node) && deciding_.contains(node.output()));
      };
      if (value->output_count > 0 || std::ranges::any_of(value->uses, decides)) deciding_.insert(value);
      const auto keeps_peaks = [&](const Use& use) {
        return use.node->op == Op::ReduceMax || (is_pointwise(*use.node) && pooled_.contains(use.node->output()));
      };
      if (!value->uses.empty() && std::ranges::all_of(value->uses, keeps_peaks)) pooled_.insert(value);
      if (value->constant) {
        const Interval range = clamped(extremes_of(*value), relevant);
        of_constants_[value] = {range, range};
      } else if (const TensorStatistics* seen = statistics.of(*value); seen && !groups.is_covered(value->name)) {
        const Widths own = own_range(*value, *seen);
        Widths& all = of_groups_.try_emplace(groups.group_of(value->name), own).first->second;
        all = {hull(all.narrow, own.narrow), hull(all.wide, own.wide)};
      }
    }
  }
}

Interval Ranges::extremes_of(const Value& value) const {
  if (!value.constant)
    return statistics_.of(value) ? hull(statistics_.of(value)->range.extremes(), {0, 0}) : Interval();
  const Tensor elements = value.constant->load();
  if (elements.size() == 0) return {0, 0};
  const fast::Summary extremes = fast::summary_of(elements.as<const float>());
  return {extremes.low, extremes.high};
}

Interval Ranges::relevant_to(const Use& use) const {
  const Node& node = *use.node;
  if (node.op == Op::Shape) return {0, 0};
  if (node.op == Op::Quantize && !node.output()->type.quantization->is_per_axis())
    return covered_by(node.output()->type);
  if (!node.is_pure() || !relevant_.contains(node.output())) return {};
  const Interval& next = relevant_.at(node.output());
  const TensorStatistics* seen = statistics_.of(*node.inputs[use.operand]);
  if (seen && seen->lowest_peak && starts_softmax(node))
    return {.low = *seen->lowest_peak - recipe_.ranges.softmax_depth};
  if (selects(node.op)) return node.op == Op::TopK ? Interval() : next;
  if (node.op == Op::Exp && seen)
    return {.low = std::min(seen->range.extremes().high - recipe_.ranges.softmax_depth, 0.0)};
  // The rest follows a mask back from its softmax, through what scales the scores and adds it to them.
  const bool passes_floor = std::isfinite(next.low) && node.attributes[attr::activation] == Activation::None;
  const auto other = [&]() -> const Value& { return *node.inputs[1 - use.operand]; };
  if (node.op == Op::Softmax) {
    const float beta = node.attributes[attr::beta];
    if (seen && seen->lowest_peak && beta > 0) return {.low = *seen->lowest_peak - recipe_.ranges.softmax_depth / beta};
  } else if (node.op == Op::Add && passes_floor) {
    return {.low = next.low - recipe_.ranges.wide_headroom * std::max(extremes_of(other()).high, 0.0)};
  } else if (node.op == Op::Mul && passes_floor) {
    // A mask is multiplied by zeros and ones.
    const bool is_mask = constant_scalar(*node.inputs[use.operand]).value_or(0) <= mildest_mask;
    if (const double factor = is_mask ? 1 : constant_scalar(other()).value_or(0); factor > 0)
      return {.low = next.low / factor};
  }
  return info(node.op).sensitive_to;
}

Ranges::Widths Ranges::own_range(const Value& value, const TensorStatistics& seen) const {
  const Interval &relevant = relevant_.at(&value), extremes = clamped(extremes_of(value), relevant);
  if (seen.is_recorded) return {extremes, extremes};
  const bool has_outliers = std::isinf(relevant.low) && seen.range.has_outliers(recipe_);
  const bool is_narrow_product =
      value.producer && value.producer->op == Op::BatchMatMul && !target_.takes_quantized(Op::BatchMatMul, DType::I16);
  const double growth = seen.range.growth_to_come(recipe_);
  const bool needs_peaks = decides_output(value) || pooled_.contains(&value);
  const Recipe::Ranges& rooms = recipe_.ranges;
  const double tail = std::ranges::any_of(value.uses, is_read_by_table) ? 0 : seen.range.tail_index();
  const auto room_for = [&](double index) { return std::min(std::pow(rooms.rarity, index), rooms.largest_headroom); };
  const double room = std::max({growth, room_for(tail - rooms.heavy_tail), needs_peaks ? rooms.output_headroom : 1,
                                is_narrow_product ? recipe_.products.headroom : 1});
  const Interval roomy = clamped((growth > 1 ? with_equal_tails(extremes) : extremes) * room, relevant);
  const double wide_room = has_outliers
                               ? std::max({seen.range.outlier_headroom(recipe_), room_for(tail - rooms.heavy_tail),
                                           std::min(room_for(tail), rooms.outlier_tail_headroom)})
                               : std::max(rooms.wide_headroom, room_for(tail));
  return {room > 1 ? roomy : seen.range.least_error(relevant, recipe_), extremes * wide_room};
}

Type Ranges::type_of(const Value& value, DType dtype) const {
  const OpInfo& producer = info(value.producer ? value.producer->op : Op::Opaque);
  if (producer.quantization == QuantizationRule::FixedRange)
    return {dtype, value.type.shape, shared(target_.fixed_quantization(producer.op, dtype))};
  Type type = type_of_group(value, dtype);
  if (producer.elements == ElementRule::Whole)
    type.quantization = shared({{std::ceil(scale_of(type))}, type.quantization->zero_points});
  return type;
}

Type Ranges::type_of_group(const Value& value, DType dtype) const {
  const auto group = of_groups_.find(groups_.group_of(value.name));
  require(value.constant || group != of_groups_.end(),
          "tensor {} has no recorded range: give samples with --calibration", quote(value.name));
  const Widths& widths = value.constant ? of_constants_.at(&value) : group->second;
  const Interval& range = dtype == DType::I16 ? widths.wide : widths.narrow;
  require(std::isfinite(range.width()), "tensor {} holds an infinity, which no integer does", quote(value.name));
  return {dtype, value.type.shape, shared(quantization_covering(range, dtype, target_.scheme.is_symmetric))};
}

}  // namespace circlet::quantizer
