#include "compare/discontinuities/provenance.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "compare/metrics/metrics.h"

namespace circlet {
namespace {

constexpr std::array to_whole_numbers{Op::Floor, Op::Ceil, Op::Round, Op::Sign, Op::FloorDiv};
constexpr std::array other_discontinuities{Op::FloorMod, Op::Equal,        Op::NotEqual, Op::Less,   Op::LessEqual,
                                           Op::Greater,  Op::GreaterEqual, Op::ArgMax,   Op::ArgMin, Op::TopK};
constexpr std::array correctly_rounded{Op::Add,       Op::Sub,       Op::Mul,      Op::Div,     Op::Sqrt,
                                       Op::Square,    Op::Neg,       Op::Abs,      Op::Cast,    Op::Relu,
                                       Op::Relu6,     Op::Select,    Op::SelectV2, Op::Maximum, Op::Minimum,
                                       Op::ReduceMax, Op::ReduceMin, Op::Pad,      Op::PadV2,   Op::Fill};

bool is_among(const auto& ops, const Node& node) { return std::ranges::count(ops, node.op) > 0; }

bool tests_equality(const Node& node) {
  return node.op == Op::Equal || node.op == Op::NotEqual ||
         (node.op == Op::Cast && node.output()->type.dtype == DType::Bool);
}

bool holds_whole_numbers(const Tensor& tensor) {
  const auto is_whole = [](auto x) { return x == std::floor(x); };
  return !is_float(tensor.dtype()) || on_elements([&](auto all) { return std::ranges::all_of(all, is_whole); }, tensor);
}

/// Of the node's results, apart from what their types say.
Provenance provenance_after(const Node& node, const std::vector<Provenance>& known) {
  if (node.op == Op::Shape) return {};
  const bool is_hidden = !node.is_pure() || node.is_quantized();
  Provenance result{.is_exact = is_exactly_defined(node),
                    .is_discrete = node.op == Op::Cast || has(node.op, Trait::MovesData),
                    .has_discontinuity = is_hidden || is_discontinuous(node),
                    .has_rounded_discontinuity = is_hidden,
                    .has_hidden_discontinuity = is_hidden};
  for (const Value* input : node.inputs) {
    if (!input) continue;
    const Provenance& operand = known[input->id];
    const bool may_tip = is_discontinuous(node) && operand.is_rounded();
    result.is_exact &= operand.is_exact;
    result.is_discrete &= operand.is_discrete || !is_float(input->type.dtype);
    result.has_discontinuity |= operand.has_discontinuity;
    result.has_rounded_discontinuity |= operand.has_rounded_discontinuity || may_tip;
    result.has_hidden_discontinuity |= operand.has_hidden_discontinuity || (may_tip && tests_equality(node));
  }
  result.is_discrete |= is_among(to_whole_numbers, node);
  return result;
}

}  // namespace

bool is_discontinuous(const Node& node) {
  if (node.op == Op::Cast) return is_float(node.inputs[0]->type.dtype) && !is_float(node.output()->type.dtype);
  if (node.op == Op::Div) return !is_float(node.output()->type.dtype);
  return is_among(to_whole_numbers, node) || is_among(other_discontinuities, node);
}

bool is_exactly_defined(const Node& node) {
  if (!node.is_pure() || node.is_quantized() || !is_unfused(node)) return false;
  const DType dtype = node.output()->type.dtype;
  if (!is_float(dtype)) return true;
  // A target may compute a 16-bit float in float32.
  return dtype == DType::F32 &&
         (has(node.op, Trait::MovesData) || is_discontinuous(node) || is_among(correctly_rounded, node));
}

std::vector<Provenance> provenance_in(const Graph& graph, const std::vector<Tensor>& inputs) {
  std::vector<Provenance> known(graph.value_count());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool is_whole = holds_whole_numbers(inputs[i]);
    known[graph.inputs()[i]->id] = {.is_exact = is_whole, .is_discrete = is_whole};
  }
  for (const Node* node : graph.nodes()) {
    const Provenance provenance = provenance_after(*node, known);
    for (const Value* result : node->outputs) {
      known[result->id] = provenance;
      known[result->id].is_discrete |= !is_float(result->type.dtype);
    }
  }
  return known;
}

}  // namespace circlet
