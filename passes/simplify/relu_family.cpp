// The ReLU family: clamps, LEAKY_RELU and HARD_SWISH.
#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/analysis/constants.h"
#include "passes/engine/algebra.h"
#include "passes/simplify/rounding.h"
#include "passes/simplify/simplify.h"

namespace circlet {
namespace {

constexpr double unbounded = std::numeric_limits<double>::infinity();

/// min(max(x, low), high).
struct Clamp {
  const Value* x;
  double low = -unbounded, high = unbounded;
};

/// The operators that are a clamp between fixed bounds, and that a layer can fuse.
constexpr struct {
  Op op;
  double low, high;
} relu_ops[] = {{Op::Relu, 0, unbounded}, {Op::Relu6, 0, 6}, {Op::ReluN1To1, -1, 1}};

std::optional<Clamp> as_one_clamp(const Value* value) {
  const Node* node = value->producer;
  if (!node || !is_unfused(*node) || !is_float(value->type.dtype)) return std::nullopt;
  for (const auto& [op, low, high] : relu_ops) {
    if (node->op == op) return Clamp{node->inputs[0], low, high};
  }
  if (node->op == Op::Relu0To1) return Clamp{node->inputs[0], 0, 1};
  if (node->op != Op::Maximum && node->op != Op::Minimum) return std::nullopt;
  const size_t side = node->inputs[0]->constant ? 1 : 0;
  const Value* x = node->inputs[side];
  const std::optional<double> bound = uniform_value(*node->inputs[1 - side]);
  if (!bound || std::isnan(*bound) || x->type.shape != value->type.shape) return std::nullopt;
  return node->op == Op::Maximum ? Clamp{.x = x, .low = *bound} : Clamp{.x = x, .high = *bound};
}

/// Looks through one clamp, or two whose ranges overlap.
std::optional<Clamp> as_clamp(const Value* value) {
  const std::optional<Clamp> outer = as_one_clamp(value), inner = outer ? as_one_clamp(outer->x) : std::nullopt;
  if (!inner) return outer;
  const Clamp both{inner->x, std::max(inner->low, outer->low), std::min(inner->high, outer->high)};
  return both.low <= both.high ? both : outer;
}

Rewrite clamp_to_relu(const Match& m) {
  const Node& node = m.root();
  for (const std::optional<Clamp>& clamp : {as_clamp(node.output()), as_one_clamp(node.output())}) {
    for (const auto& [op, low, high] : relu_ops) {
      const bool fits = clamp && clamp->low == low && clamp->high == high;
      if (fits && (op != node.op || clamp->x != node.inputs[0])) return apply(op, m.builder()(clamp->x));
    }
  }
  return {};
}

/// HARD_SWISH(x) = x * clamp(x + 3, 0, 6) / 6. So x * clamp(top * (x + 3) / 6, 0, top) is `top` times that.
Rewrite fuse_hard_swish(const Match& m) {
  const Product opened = product_of(m.root().output());
  for (const Factor& factor : opened.factors) {
    const std::optional<Clamp> gate = as_clamp(factor.value);
    if (!gate || gate->low != 0 || gate->high <= 0 || gate->high == unbounded) continue;
    const std::vector<double> expected{gate->high / 2, gate->high / 6, 0, 0};
    for (const Value* x : opened.parts) {
      const std::optional<std::vector<double>> found = as_cubic(gate->x, x);
      if (!found || !std::ranges::equal(*found, expected, nearly)) continue;
      Product rest = product_of(m.root().output(), {x, factor.value});
      if (!rest.take(x) || !rest.take(factor.value)) continue;
      rest.coefficient *= gate->high;
      require_moderate(rest.coefficient);
      require_continuous_readers(m.result());
      return with_rank_of(multiplied(m.builder(), apply(Op::HardSwish, m.builder()(x)), rest), m.result());
    }
  }
  return {};
}

/// Moves a ReLU up to the convolutions that can fuse it: a grouped one is concatenated, and a 1-D one reshaped.
Rewrite hoist_relu(const Match& m) {
  // A RELU may still be half of a RELU6.
  const auto caps = [](const Use& use) { return use.node->op == Op::Minimum; };
  if (std::ranges::any_of(m.root().output()->uses, caps)) return {};
  const Node& mover = *m.input(0).value()->producer;
  const size_t data_operands = mover.op == Op::Reshape ? 1 : mover.inputs.size();
  std::vector<Expr> operands;
  for (const Value* input : mover.inputs) {
    const Expr operand = m.builder()(input);
    const bool is_data = operands.size() < data_operands;
    const bool fuses =
        input->has_one_use() && (defining_op(input, Op::Conv2D) || defining_op(input, Op::DepthwiseConv2D));
    if (is_data && !fuses) return {};
    operands.push_back(is_data ? apply(m.root().op, operand) : operand);
  }
  return m.builder().add(mover.op, operands, mover.attributes);
}

Rule prelu_to_leaky_relu() {
  const Pattern x = m_any(), slopes = m_constant();
  return {"prelu_to_leaky_relu", m_op(Op::Prelu, {x, slopes}), [=](const Match& m) -> Rewrite {
            const std::optional<double> slope = uniform_value(*m[slopes].value());
            if (!slope || m[x].dtype() != DType::F32 || m[x].shape() != m.result().shape()) return {};
            return apply(Op::LeakyRelu, m[x], {attr::alpha(static_cast<float>(*slope))});
          }};
}

}  // namespace

Rules relu_family_rules() {
  const Pattern moved = m_op({Op::Reshape, Op::Concatenation}).used_once();
  return {{"clamp_to_relu", m_op({Op::Maximum, Op::Minimum, Op::Relu, Op::Relu6}), clamp_to_relu},
          {"fuse_hard_swish", m_op({Op::Mul, Op::Div}), fuse_hard_swish},
          {"hoist_relu", m_op(fusible_activations(), {moved}), hoist_relu},
          prelu_to_leaky_relu()};
}

}  // namespace circlet
