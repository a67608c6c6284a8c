#include "passes/norms/parameters.h"

#include <algorithm>

#include "interpreter/evaluate.h"
#include "ir/analysis/constants.h"
#include "passes/engine/algebra.h"
#include "passes/norms/norms.h"
#include "passes/simplify/rounding.h"
#include "passes/simplify/weights.h"

namespace circlet {
namespace {

/// A scale or shift runs along the normalized axes, along one other, or along channels that were split into groups.
/// It is no activation, such as a residual.
bool is_parameter(Expr candidate, const NormParts& parts) {
  const int64_t rank = parts.x.rank();
  if (!fits_in(candidate.shape(), parts.x.shape())) return false;
  const bool is_small = candidate.shape().elements() != parts.x.shape().elements();
  if (!candidate.is_constant() && !is_small && candidate.rank() == rank) return false;
  const Ints axes = varying_axes(candidate.shape(), rank);
  const bool is_per_group_and_channel = axes.size() == 2 && axes[1] == axes[0] + 1 &&
                                        contains(parts.norm.axes, axes[1]) && defining_op(parts.x.value(), Op::Reshape);
  return axes.size() == 1 || is_per_group_and_channel || std::ranges::includes(parts.norm.axes, axes);
}

/// Two constants become one, unless that would be larger than both.
bool merges_with(Expr held, Expr more) {
  if (!held) return true;
  const bool nested = fits_in(held.shape(), more.shape().widened(held.rank())) ||
                      fits_in(more.shape(), held.shape().widened(more.rank()));
  return held.is_constant() && more.is_constant() && nested;
}

Rule absorb_scale() {
  const Pattern norm = m_op(Op::Norm).used_once(), scale = m_any();
  return {"absorb_scale", norm * scale, [=](const Match& m) -> Rewrite {
            NormParts parts(m.node(norm), m.builder());
            const Expr more = m[scale];
            if (!is_parameter(more, parts) || !merges_with(parts.scale, more) || !merges_with(parts.shift, more))
              return {};
            if (parts.scale || parts.shift) require_moderate(more);
            if (parts.scale) require_moderate(parts.scale);
            parts.scale = parts.scale ? parts.scale * more : more;
            if (parts.shift) parts.shift = parts.shift * more;
            return parts.build();
          }};
}

Rule absorb_shift() {
  const Pattern norm = m_op(Op::Norm).used_once(), shift = m_any(), subtracted = m_constant();
  return {"absorb_shift", m_either(norm + shift, norm - subtracted), [=](const Match& m) -> Rewrite {
            NormParts parts(m.node(norm), m.builder());
            const Expr more = m[shift] ? m[shift] : -m[subtracted];
            if (!is_parameter(more, parts) || !merges_with(parts.shift, more)) return {};
            if (parts.shift) require_no_cancellation(parts.shift, more);
            parts.shift = parts.shift ? parts.shift + more : more;
            return parts.build();
          }};
}

Rule drop_neutral_parameters() {
  return {"drop_neutral_parameters", m_op(Op::Norm), [](const Match& m) -> Rewrite {
            NormParts parts(m.root(), m.builder());
            const auto drop = [](Expr& parameter, double neutral) {
              return parameter && uniform_value(*parameter.value()) == neutral && std::exchange(parameter, Expr());
            };
            return drop(parts.scale, 1) || drop(parts.shift, 0) ? parts.build() : Expr();
          }};
}

/// The layers that read the norm, if each can take its scale and shift.
std::vector<std::pair<const Node*, LinearOp>> absorbing_linear_ops(const Node& node, const NormParts& parts) {
  const auto folds = [&](Expr parameter) {
    return !parameter || (parameter.is_constant() && LinearOp::is_per_channel(parameter.shape(), parts.x.shape()));
  };
  if ((!parts.scale && !parts.shift) || !folds(parts.scale) || !folds(parts.shift)) return {};
  if (node.output()->output_count > 0) return {};
  std::vector<std::pair<const Node*, LinearOp>> linear_ops;
  for (const Use& use : node.output()->uses) {
    const std::optional<LinearOp> linear = LinearOp::of(*use.node, parts.x.builder());
    // Weights with another user would be stored twice.
    if (!linear || !linear->can_prepend(static_cast<bool>(parts.shift)) ||
        !use.node->inputs[weights_operand(use.node->op)]->has_one_use())
      return {};
    linear_ops.emplace_back(use.node, *linear);
  }
  return linear_ops;
}

bool fold_parameters(const Node& node, Graph& graph, Builder& builder) {
  const NormParts parts(node, builder);
  auto linear_ops = absorbing_linear_ops(node, parts);
  if (linear_ops.empty()) return false;
  const Graph::Checkpoint before = graph.checkpoint();
  std::vector<std::pair<const Node*, const Value*>> replacements;
  const auto build = [&] {
    builder.set_scope(node.output()->name, node.origins);
    const Expr bare = normalize(parts.x, parts.norm);
    for (auto& [user, linear] : linear_ops) {
      builder.set_scope(user->output()->name, user->origins);
      linear.prepend(parts.scale, parts.shift);
      replacements.emplace_back(user, linear.build(bare).value());
    }
  };
  if (try_input(build)) {
    graph.roll_back(before);
    return false;
  }
  for (const auto& [user, result] : replacements) {
    graph.rename(result, user->output()->name);
    graph.replace(user->output(), result);
    graph.erase_if_unused(user);
  }
  return true;
}

}  // namespace

NormParts::NormParts(const Node& node, Builder& builder)
    : x(builder(node.input(0))),
      norm(normalization_of(node.view())),
      scale(builder(node.input(1))),
      shift(builder(node.input(2))) {}

Ints varying_axes(const Shape& parameter, int64_t rank) {
  const Shape wide = parameter.widened(rank);
  Ints axes = iota(0, wide.rank());
  std::erase_if(axes, [&](int64_t axis) { return wide[axis] == 1; });
  return axes;
}

bool varies_only_along(const Shape& parameter, const Ints& axes, int64_t rank) {
  return std::ranges::includes(axes, varying_axes(parameter, rank));
}

Rules norm_parameter_rules() { return {drop_neutral_parameters(), absorb_scale(), absorb_shift()}; }

bool fold_norm_parameters(Graph& graph, PassContext& context) {
  if (context.keeps_half_weights) return false;
  const NormPlan plan(context);
  Builder builder(graph, evaluate, context.model ? context.model->graphs : std::span<const Graph>());
  bool changed = false;
  for (const Node* node : graph.nodes()) {
    if (node->op == Op::Norm && plan.choose(*node).folds_parameters) changed |= fold_parameters(*node, graph, builder);
  }
  return changed;
}

}  // namespace circlet
