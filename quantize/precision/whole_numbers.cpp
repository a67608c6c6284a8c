#include "quantize/precision/whole_numbers.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "ir/analysis/ranges.h"
#include "quantize/kernels.h"

namespace circlet::quantizer {
namespace {

bool casts_to_float(const Node& node) {
  return node.op == Op::Cast && node.output()->type.dtype == DType::F32 && !is_float(node.inputs[0]->type.dtype);
}

/// Whether the least error in its operands can change its result by a whole unit.
bool truncates(const Node& node) {
  return info(node.op).elements == ElementRule::Whole || node.op == Op::FloorMod ||
         (node.op == Op::Cast && is_integer(node.output()->type.dtype));
}

/// The type for a CAST, or float32 if there is none. The first choice holds any value of the operand's type.
DType type_for_cast(const Node& cast, const Statistics& statistics, const Target& target,
                    const Precisions& precisions) {
  const TensorStatistics* seen = statistics.of(*cast.output());
  const Interval possible = range_of(*cast.inputs[0]).value_or(Interval());
  const DType other_sign = precisions.narrow == DType::U8 ? DType::I8 : DType::U8;
  for (const Interval& needed : {possible, seen ? seen->range.extremes() : possible}) {
    for (const DType dtype : {precisions.widest(), precisions.narrow, other_sign}) {
      if (whole_numbers_of(dtype).holds(needed) && takes_integers(target, cast, dtype)) return dtype;
    }
  }
  return DType::F32;
}

}  // namespace

void protect_whole_numbers(const Graph& graph, const Statistics& statistics, const Target& target,
                           Precisions& precisions) {
  const std::vector<const Node*> nodes = graph.nodes();
  std::set<const Node*> from_integers, exact;
  for (const Node* node : nodes) {
    const auto is_known = [&](const Value* x) {
      return !x || x->constant || !is_float(x->type.dtype) || from_integers.contains(x->producer);
    };
    const bool only_calculates = has(node->op, Trait::Elementwise) || has(node->op, Trait::Reduces) ||
                                 node->op == Op::Cumsum || (selects(node->op) && !data_of(*node).constant);
    if (is_float_computation(*node) && only_calculates && std::ranges::all_of(node->inputs, is_known))
      from_integers.insert(node);
    if (casts_to_float(*node) && precisions.of(node) != DType::F32)
      precisions.set(*node, type_for_cast(*node, statistics, target, precisions));
  }
  for (const Node* node : std::views::reverse(nodes)) {
    if (!from_integers.contains(node) || (!truncates(*node) && !exact.contains(node))) continue;
    precisions.set(*node, DType::F32);
    for (const Value* operand : node->inputs) exact.insert(operand ? operand->producer : nullptr);
  }
}

}  // namespace circlet::quantizer
