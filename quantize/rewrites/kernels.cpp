// A target has fewer kernels in integers than in floats.

#include <algorithm>
#include <numbers>

#include "interpreter/evaluate.h"
#include "ir/analysis/constants.h"
#include "ir/build/op_builders.h"
#include "passes/legalize/masks.h"
#include "quantize/rewrites/rewrites.h"
#include "quantize/scheme.h"

namespace circlet::quantizer {
namespace {

Expr clamped_product(Expr x, double factor, Activation clamp) {
  return x.builder().add(Op::Mul, {x, x.builder().scalar(factor)}, {attr::activation(clamp)});
}

/// x * LOGISTIC(a x + b x^3), the form with TANH, is within 5e-4 of either GELU. Clamping x keeps the cube's range
/// small.
Expr gelu_by_logistic(Expr x) {
  constexpr double reach = 4.5, a = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi * reach,
                   b = a * 0.044715 * reach * reach;
  const Expr unit = clamped_product(x, 1 / reach, Activation::ReluN1To1);
  return x * sigmoid((unit * unit + a / b) * unit * b);
}

/// In operators that nearly every target has in integers. Empty if there is no such form.
Expr decomposed(const Node& node, Builder& builder, const Statistics& statistics) {
  const Expr x = builder(node.inputs[0]), y = builder(node.input(1));
  const auto is_positive = [&](Expr each) {
    return statistics.contains(each.value()) && statistics.at(each.value()).range.extremes().low > 0;
  };
  switch (node.op) {
    case Op::Gelu: return gelu_by_logistic(x);
    case Op::HardSwish:
      return x * (builder.add(Op::Add, {x, builder.scalar(3)}, {attr::activation(Activation::Relu6)}) * (1.0 / 6));
    case Op::Relu: return clamped_product(x, 1, Activation::Relu);
    case Op::Relu6: return clamped_product(x, 1, Activation::Relu6);
    case Op::ReluN1To1: return clamped_product(x, 1, Activation::ReluN1To1);
    case Op::Relu0To1: return minimum(relu(x), 1);
    case Op::Prelu: return relu(x) + minimum(x, 0) * y;
    case Op::Elu: return relu(x) + (exp(minimum(x, 0)) - 1);
    case Op::Neg: return x * -1;
    case Op::Square: return x * x;
    case Op::Sqrt: return is_positive(x) ? x * rsqrt(x) : Expr();
    case Op::SquaredDifference: {
      const Expr difference = x - y;
      return difference * difference;
    }
    case Op::Div: {
      if (y.is_constant()) return builder.add(Op::Mul, {x, 1 / y}, node.attributes);
      const Expr root = is_positive(y) ? rsqrt(y) : Expr();
      return root ? builder.add(Op::Mul, {x, root * root}, node.attributes) : root;
    }
    default: return {};
  }
}

/// Whether it is x != x, or its opposite as `NOT(x == x)`.
bool tests_for_nan(const Value& condition) {
  const Node* test = condition.producer;
  const bool is_negated = test && test->op == Op::LogicalNot;
  if (is_negated) test = test->inputs[0]->producer;
  return test && test->op == (is_negated ? Op::Equal : Op::NotEqual) && test->inputs[0] == test->inputs[1];
}

}  // namespace

void make_finite(Graph& graph) {
  replace_masks_by(mildest_mask, graph);
  for (const Node* node : graph.nodes()) {
    const bool is_guard = (node->op == Op::SelectV2 || node->op == Op::Select) && tests_for_nan(*node->inputs[0]);
    if (is_guard && node->inputs[2]->type == node->output()->type) graph.replace(node->output(), node->inputs[2]);
  }
  graph.eliminate_dead_code();
}

bool replace_in_plan(Graph& graph, const Node& node, DType dtype, const Target& target, Statistics& statistics,
                     PrecisionPlan& plan, const std::function<Expr(Builder&)>& build) {
  const Graph::Checkpoint checkpoint = graph.checkpoint();
  Builder builder(graph, evaluate);
  builder.set_scope(node.output()->name, node.origins);
  const Expr result = build(builder);
  const Ints added = iota(static_cast<int64_t>(checkpoint.node_count), static_cast<int64_t>(graph.node_count()));
  if (!result ||
      !std::ranges::all_of(added, [&](int64_t id) { return takes_integers(target, graph.node(id), dtype); })) {
    graph.roll_back(checkpoint);
    return false;
  }
  for (const int64_t id : added) plan.types[&graph.node(id)] = dtype;
  // The node keeps its type in the plan, for --save_config.
  plan.types[&node] = dtype;
  if (statistics.contains(node.output())) statistics[result.value()] = statistics.at(node.output());
  graph.rename(result.value(), node.output()->name);
  graph.replace(node.output(), result.value());
  graph.erase_if_unused(&node);
  return true;
}

void fit_to_kernels(Graph& graph, const Target& target, Statistics& statistics, PrecisionPlan& plan, DType narrow,
                    bool may_widen, bool may_decompose) {
  for (const Node* node : graph.nodes()) {
    if (!plan.types.contains(node)) continue;
    const auto takes = [&](DType dtype) {
      if (dtype == DType::I16 && !may_widen && plan.of(node) != dtype) return false;
      return takes_integers(target, *node, dtype) && (plan.types[node] = dtype, true);
    };
    const auto decomposes = [&](DType dtype) {
      if (!may_decompose || (dtype == DType::I16 && !may_widen && plan.of(node) != dtype)) return false;
      return replace_in_plan(graph, *node, dtype, target, statistics, plan,
                             [&](Builder& builder) { return decomposed(*node, builder, statistics); });
    };
    const DType other_sign = narrow == DType::U8 ? DType::I8 : DType::U8;
    // A whole number that does not fit would wrap, so it gets all the room that there is.
    if (node->op == Op::Cast && node->inputs[0]->type.dtype != DType::Bool && takes(DType::I16)) continue;
    if (takes(plan.of(node)) || (!weights_spec(node->op) && (takes(DType::I16) || decomposes(DType::I16)))) continue;
    if (!takes(narrow) && !(takes_conversion(target, narrow, other_sign) && takes(other_sign)) && !decomposes(narrow))
      plan.types.erase(node);
  }
}

}  // namespace circlet::quantizer
