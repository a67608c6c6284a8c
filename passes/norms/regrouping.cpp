#include <algorithm>
#include <deque>

#include "passes/norms/norms.h"
#include "passes/norms/parameters.h"

namespace circlet {
namespace {

/// Neighbouring axes that are all normalized, or all not.
struct Run {
  Dim size;
  bool normalized;
};

std::deque<Run> runs_of(const Normalization& norm, const Shape& shape) {
  std::deque<Run> runs;
  for (int64_t axis = 0; axis < shape.rank(); ++axis) {
    const bool normalized = contains(norm.axes, axis);
    if (shape[axis] == 1) continue;
    if (runs.empty() || runs.back().normalized != normalized) runs.push_back({1, normalized});
    runs.back().size = runs.back().size * shape[axis];
  }
  return runs;
}

/// Takes `size` off the first run, if it divides it.
bool consume(std::deque<Run>& runs, const Dim& size) {
  if (runs.empty() || runs.front().size / size * size != runs.front().size) return false;
  runs.front().size = runs.front().size / size;
  if (runs.front().size == 1) runs.pop_front();
  return true;
}

/// A scale or shift of the inner norm, for the outer one: along all its axes, or by group or channel.
Expr outer_parameter(Expr parameter, const NormParts& inner, const Normalization& outer, const Shape& shape) {
  if (!parameter) return {};
  const Dim count = parameter.shape().elements();
  if (count == 1) return reshape(parameter, {});
  const Ints axes = varying_axes(parameter.shape(), inner.x.rank());
  const Shape normalized = shape.with(other_axes(outer.axes, shape.rank()), 1);
  if (outer.groups == 1 && count == normalized.elements() && std::ranges::includes(inner.norm.axes, axes)) {
    return reshape(parameter, normalized);
  }
  const Dim& channels = shape[outer.channel_axis];
  const bool starts_at_groups = outer.groups > 1 && inner.x.dim(axes[0]) == outer.groups &&
                                axes[0] == other_axes(inner.norm.axes, inner.x.rank()).back();
  require<Unsupported>(
      starts_at_groups && (axes.size() == 1 || (axes == iota(axes[0], axes[0] + 2) && count == channels)),
      "it runs along neither groups nor channels");
  const Expr table = broadcast_to(reshape(parameter, {outer.groups, -1}), {outer.groups, channels / outer.groups});
  return reshape(table, Shape(Ints(shape.rank(), 1)).with({outer.channel_axis}, channels));
}

}  // namespace

std::optional<Normalization> regrouped(const Normalization& norm, const Shape& from, const Shape& to) {
  if (norm.groups > 1 || from.elements() == 0) return std::nullopt;
  std::deque<Run> runs = runs_of(norm, from);
  Normalization result = norm;
  result.axes.clear();
  for (int64_t axis = 0; axis < to.rank(); ++axis) {
    if (to[axis] == 1) continue;
    if (runs.empty()) return std::nullopt;
    const Run run = runs.front();
    if (consume(runs, to[axis])) {
      if (run.normalized) result.axes.push_back(axis);
      continue;
    }
    // The axis straddles two runs: its slow part counts the groups, its fast part is normalized.
    if (run.normalized || result.groups > 1 || !run.size.is_static() || !to[axis].is_static()) return std::nullopt;
    runs.pop_front();
    if (to[axis].value() % run.size.value() != 0 || !consume(runs, to[axis] / run.size)) return std::nullopt;
    result.axes.push_back(axis);
    result.groups = run.size.value();
    result.channel_axis = axis;
  }
  if (!runs.empty() || result.axes.empty()) return std::nullopt;
  if (result.groups == 1) return result;
  // A GroupNorm spans all but the batch. Anything else in groups, such as a norm of each head, stays as it is.
  if (result.axes[0] == 0 || gathered(to, result.axes).elements() != to.part(1, to.rank()).elements())
    return std::nullopt;
  result.axes = iota(1, to.rank());
  return result;
}

Rule norm_between_reshapes() {
  const Pattern source = m_any(), norm = m_op(Op::Norm, {m_reshape(source)}).used_once();
  return {"norm_between_reshapes", m_reshape(norm), [=](const Match& m) -> Rewrite {
            const NormParts inner(m.node(norm), m.builder());
            const Shape& shape = m.result().shape();
            const std::optional<Normalization> outer = regrouped(inner.norm, inner.x.shape(), shape);
            if (!outer) return {};
            return normalize(reshape(m[source], shape), *outer, outer_parameter(inner.scale, inner, *outer, shape),
                             outer_parameter(inner.shift, inner, *outer, shape));
          }};
}

}  // namespace circlet
