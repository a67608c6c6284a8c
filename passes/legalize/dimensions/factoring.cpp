// Legalization patterns that write a dimension above the target's limit as a product of shorter ones. They cost only
// RESHAPEs, which cancel against those that made the long dimension.
#include <algorithm>

#include "ir/ops/window.h"
#include "passes/engine/algebra.h"
#include "passes/legalize/axis_groups.h"
#include "passes/legalize/operands.h"
#include "passes/legalize/patterns.h"

namespace circlet {
namespace {

struct ShapeLimits {
  int64_t dimension, rank;
};

/// Each group of axes as its factors.
class Factoring {
 public:
  /// Throws Unsupported if the limits cannot be kept.
  Factoring(const Shape& shape, const Roles& roles, ShapeLimits limits)
      : groups_(groups_of(roles)), rank_(shape.rank()) {
    for (const Ints& group : groups_) {
      factors_.push_back(factors_within(gathered(shape, group).elements().value(), limits.dimension));
      require<Unsupported>(!factors_.back().empty(), "{} has a prime factor above {}", shape, limits.dimension);
    }
    require<Unsupported>(shape_for(shape).rank() <= limits.rank, "the factors of {} need too many axes", shape);
  }

  Expr operator()(Expr x) const { return x.rank() == 0 ? x : reshape(x, shape_for(x.shape())); }

  /// What has become of these axes.
  Ints axes_for(const Ints& axes) const {
    Ints found;
    for (int64_t group = 0, first = 0; group < std::ssize(groups_); first += std::ssize(factors_[group++])) {
      if (contains(axes, groups_[group].at(0)))
        found = concatenated(found, iota(first, first + std::ssize(factors_[group])));
    }
    return found;
  }

 private:
  Shape shape_for(const Shape& own) const {
    Ints extents;
    for (size_t i = 0; i < groups_.size(); ++i) {
      const bool is_repeated = gathered(own.widened(rank_), groups_[i]).elements() == 1;
      extents = concatenated(extents, is_repeated ? Ints(factors_[i].size(), 1) : factors_[i]);
    }
    return extents;
  }

  AxisGroups groups_;
  int64_t rank_;
  std::vector<Ints> factors_;
};

Rewrite factor_elementwise(const Match& m, ShapeLimits limits) {
  std::vector<Expr> operands = m.inputs();
  const Factoring factored(m.result().shape(), broadcast_roles(operands, m.result().shape()), limits);
  std::ranges::transform(operands, operands.begin(), factored);
  return as_result(m, reapplied(m, operands)[0]);
}

Rewrite factor_reduction(const Match& m, ShapeLimits limits) {
  const Factoring factored(m.input(0).shape(), roles_along(m.input(0).shape(), axes_of(m), 1), limits);
  const Expr axes = m.builder().ints(factored.axes_for(axes_of(m)));
  return as_result(m, reapplied(m, {factored(m.input(0)), axes}, {attr::keep_dims(true)})[0]);
}

/// For the operators that work along the last axis.
Rewrite factor_rows(const Match& m, ShapeLimits limits) {
  std::vector<Expr> operands = m.inputs();
  const bool is_layer = m.root().op == Op::FullyConnected;
  const Dim length = operands[is_layer ? 1 : 0].dim(-1);
  if (std::max(length.value(), m.result().dim(-1).value()) > limits.dimension) return {};
  const Shape rows{operands[0].shape().elements() / length, length};
  const Shape shape = Factoring(rows, {0, role_apart}, limits)(reshape(operands[0], rows)).shape();
  operands[0] = reshape(operands[0], shape);
  return as_result(m, reapplied(m, operands, m.root().attributes.with(attr::keep_num_dims(is_layer)))[0]);
}

/// For the operators to which the height and the width of an image are alike.
Rewrite factor_pixels(const Match& m, ShapeLimits limits) {
  std::vector<Expr> operands = m.inputs();
  const Expr x = operands[0];
  const auto is_pointwise = [](const Window& window) { return window.size == 1 && window.stride == 1; };
  if (x.rank() != 4 || std::max(x.dim(1).value(), x.dim(2).value()) <= limits.dimension) return {};
  if (m.root().op == Op::Conv2D && !std::ranges::all_of(windows_of(m.root().view()), is_pointwise)) return {};
  const Shape pixels = factors_within((x.dim(1) * x.dim(2)).value(), limits.dimension);
  if (pixels.empty() || pixels.rank() > 2) return {};
  operands[0] = reshape(x, {x.dim(0), pixels.widened(2)[0], pixels.back(), x.dim(3)});
  return as_result(m, reapplied(m, operands)[0]);
}

}  // namespace

Rules factoring_patterns(const Target& target) {
  using enum Op;
  // After an operator that will be tiled, tiles cost less than joining them would.
  const auto reads_whole_tensors = [target](const Value& result) {
    return std::ranges::all_of(result.producer->inputs, [&](const Value* x) {
      if (!x || !x->producer || defining_op(x, Reshape)) return true;
      return std::ranges::none_of(x->type.shape, [&](const Dim& dim) { return target.is_too_long(dim); });
    });
  };
  const auto pattern = [&](std::string name, std::vector<Op> ops, Rewrite (*factor)(const Match&, ShapeLimits)) {
    return Rule{std::move(name), m_any_op(std::move(ops)).where(reads_whole_tensors), [target, factor](const Match& m) {
                  return factor(m, {target.max_dimension, target.max_rank_of(m.root().op)});
                }};
  };
  return {
      pattern("factor_elementwise", ops_with(Trait::Elementwise), factor_elementwise),
      pattern("factor_reduction", ops_with(Trait::Reduces), factor_reduction),
      pattern("factor_rows", {Softmax, LogSoftmax, FullyConnected, RmsNorm}, factor_rows),
      {"factor_pixels", m_any_op({InstanceNorm, Conv2D}),
       [limit = target.max_dimension](const Match& m) { return factor_pixels(m, {limit, 4}); }},
  };
}

}  // namespace circlet
