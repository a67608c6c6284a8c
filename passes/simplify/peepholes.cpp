// Peephole rules, which replace several operators with one.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "ir/analysis/constants.h"
#include "ir/ops/slicing.h"
#include "ir/ops/window.h"
#include "passes/engine/algebra.h"
#include "passes/simplify/rounding.h"
#include "passes/simplify/simplify.h"
#include "passes/simplify/weights.h"

namespace circlet {
namespace {

bool is_normal(Expr constant) {
  return std::ranges::all_of(constant.tensor().to_doubles(),
                             [](double x) { return std::isnormal(static_cast<float>(x)); });
}

Rule fuse_rsqrt() {
  const Pattern x = m_any();
  return {"fuse_rsqrt", m_splat(1) / m_op(Op::Sqrt, {x}).used_once(), [=](const Match& m) -> Rewrite {
            if (m[x].shape().elements() != m.result().shape().elements()) return {};
            require_continuous_readers(m.result());
            return with_rank_of(rsqrt(m[x]), m.result());
          }};
}

/// PRELU(x) = relu(x) + slope * min(x, 0), and min(x, 0) = (x - |x|) / 2 = -relu(-x).
Rule fuse_prelu() {
  const Pattern x = m_any(), first = m_constant(), second = m_constant();
  const Pattern doubled = x - m_op(Op::Abs, {x}), negated = m_op(Op::Relu, {m_op(Op::Neg, {x})});
  const Pattern scaled = m_either(m_op(Op::Minimum, {x, m_splat(0)}), m_either(doubled, negated)) * first;
  return {"fuse_prelu", m_op(Op::Relu, {x}) + m_either(scaled * second, scaled), [=](const Match& m) -> Rewrite {
            if (m[x].dtype() != DType::F32 || m[x].shape() != m.result().shape()) return {};
            if (m[second]) {
              require_moderate(m[first]);
              require_moderate(m[second]);
              if (!is_power_of_two(uniform_value(*m[second].value()).value_or(0)))
                require_continuous_readers(m.result());
            }
            Expr slope = m[second] ? m[first] * m[second] : m[first];
            if (m[doubled]) slope = slope * 2;
            return apply(Op::Prelu, m[x], m[negated] ? -slope : slope);
          }};
}

/// (a / x) * b and a / (x * b) are one division.
Rule merge_into_numerator() {
  const Pattern x = m_any(), a = m_constant(), b = m_constant(), quotient = (a / x).used_once();
  return {"merge_into_numerator", m_either(quotient * b, a / (x * b).used_once()), [=](const Match& m) -> Rewrite {
            if (m[x].dtype() != DType::F32) return {};
            require_continuous_readers(m.result());
            require_moderate(m[a]);
            require_moderate(m[b]);
            const Expr numerator = m[quotient] ? m[a] * m[b] : m[a] / m[b];
            return is_normal(numerator) ? numerator / m[x] : Expr();
          }};
}

/// A FULLY_CONNECTED of `x` with constant weights, for one user.
Pattern sole_product_of(const Pattern& x) { return m_op(Op::FullyConnected, {x, m_constant()}).used_once(); }

/// The bias of a FULLY_CONNECTED, which is zero if it is left out.
Expr bias_of(const Node& layer, Builder& builder) {
  const Expr weights = builder(layer.inputs[1]);
  return layer.input(2) ? builder(layer.input(2)) : builder.filled({weights.dim(0).value()}, 0, weights.dtype());
}

Rule add_parallel_layers() {
  const Pattern x = m_any(), left = sole_product_of(x), right = sole_product_of(x);
  return {"add_parallel_layers", left + right, [=](const Match& m) -> Rewrite {
            const Node &a = m.node(left), &b = m.node(right);
            Builder& builder = m.builder();
            if (!LinearOp::of(a, builder) || !LinearOp::of(b, builder) || a.attributes != b.attributes) return {};
            if (a.inputs[1]->type != b.inputs[1]->type) return {};
            if (!is_irreproducible(a) && !is_irreproducible(b)) require_continuous_readers(m.result());
            if (a.input(2) && b.input(2)) require_no_cancellation(bias_of(a, builder), bias_of(b, builder));
            const Expr weights = builder(a.inputs[1]) + builder(b.inputs[1]);
            if (!weights.is_constant())
              return decline("to add the weights of two layers: the model would grow too much");
            const Expr bias = a.input(2) || b.input(2) ? bias_of(a, builder) + bias_of(b, builder) : Expr();
            return builder.add(a.op, {m[x], weights, bias}, a.attributes);
          }};
}

/// y * (1 + erf(y / sqrt(2))) is twice GELU(y), also where the division has gone into a copy of the layer of y.
Rule fuse_gelu_of_parallel_layers() {
  const Pattern x = m_any(), y = m_op(Op::FullyConnected, {x, m_constant()}), scaled_copy = sole_product_of(x);
  const Pattern doubled = (y * (m_op(Op::Erf, {scaled_copy}) + m_splat(1))).used_once();
  return {"fuse_gelu_of_parallel_layers", m_op(Op::FullyConnected, {doubled}), [=](const Match& m) -> Rewrite {
            Builder& builder = m.builder();
            const auto is_divided = [](Expr whole, Expr part) {
              return whole.type() == part.type() &&
                     std::ranges::equal(whole.tensor().to_doubles(), part.tensor().to_doubles(),
                                        [](double a, double b) { return nearly(a / std::numbers::sqrt2, b); });
            };
            const Node &a = m.node(y), &b = m.node(scaled_copy);
            std::optional<LinearOp> next = LinearOp::of(m.root(), builder);
            if (!next || !next->can_prepend(false) || a.attributes != b.attributes ||
                m[doubled].shape() != m[y].shape() || !is_divided(builder(a.inputs[1]), builder(b.inputs[1])) ||
                !is_divided(bias_of(a, builder), bias_of(b, builder))) {
              return {};
            }
            next->prepend(builder.scalar(2), {});
            return next->build(apply(Op::Gelu, m[y]));
          }};
}

/// SAME cuts the border off the result of a TRANSPOSE_CONV.
Rule crop_to_same() {
  const Pattern full = m_op(Op::TransposeConv, {m_constant()}).used_once();
  return {"crop_to_same", m_op({Op::Slice, Op::StridedSlice}, {full}), [=](const Match& m) -> Rewrite {
            const Node& node = m.node(full);
            const Ints from = m[full].shape().extents(), to = m.result().shape().extents();
            const std::vector<AxisRange> ranges = slice_ranges(m.root().view());
            const auto is_run = [](const AxisRange& range) { return range.step == 1 && !range.dropped; };
            if (to.size() != 4 || to[0] != from[0] || to[3] != from[3] || !std::ranges::all_of(ranges, is_run))
              return {};
            const std::array<Window, 2> windows = windows_of(node.view());
            for (const size_t axis : {1, 2}) {
              const Window& window = windows[axis - 1];
              const Dim cut = ranges[axis].begin + window.pads(from[axis], node.attributes[attr::padding])[0];
              if (window.placements(to[axis], Padding::Same) != node.inputs[2]->type.shape[axis] ||
                  cut != window.pads(to[axis], Padding::Same)[0]) {
                return {};
              }
            }
            std::vector<Expr> operands = m.inputs(node);
            operands[0] = m.builder().ints(to);
            return m.builder().add(node.op, operands, node.attributes.with(attr::padding(Padding::Same)));
          }};
}

Rule remove_idle_quantize() {
  return {"remove_idle_quantize", m_any_op({Op::Quantize}),
          [](const Match& m) -> Rewrite { return m.input(0).type() == m.result().type() ? m.input(0) : Expr(); }};
}

}  // namespace

Rules peephole_rules() {
  return {fuse_rsqrt(),
          fuse_prelu(),
          merge_into_numerator(),
          add_parallel_layers(),
          fuse_gelu_of_parallel_layers(),
          crop_to_same(),
          remove_idle_quantize()};
}

}  // namespace circlet
