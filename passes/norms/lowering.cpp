// Each form in which a NORM can be written. docs/normalization.md has their costs.
#include <algorithm>

#include "passes/norms/norms.h"
#include "passes/norms/parameters.h"

namespace circlet {
namespace {

/// x with its axes sorted by role, so that a RESHAPE can then make one axis of each role.
/// Neighbours of one role are merged first, which keeps the TRANSPOSE at a low rank.
class Sorted {
 public:
  Sorted(Expr x, const Ints& roles) : x_(x), merged_(1, Dim(1)) {
    Ints merged_roles{0};
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      if (roles[axis] != merged_roles.back() && x.dim(axis) != 1) {
        merged_.emplace_back(1);
        merged_roles.push_back(roles[axis]);
      }
      merged_.back() = merged_.back() * x.dim(axis);
    }
    perm_ = iota(0, merged_.rank());
    std::ranges::sort(perm_, {}, [&](int64_t axis) { return std::pair(merged_roles[axis], axis); });
  }

  Expr as(const Shape& shape) const {
    return reshape(is_identity(perm_) ? x_ : transpose(reshape(x_, merged_), perm_), shape, {x_});
  }
  Expr restore(Expr y) const {
    if (!is_identity(perm_)) y = transpose(reshape(y, gathered(merged_, perm_), {x_}), inverse(perm_));
    return reshape_like(y, x_);
  }

 private:
  Expr x_;
  Shape merged_;
  Ints perm_;
};

/// The role 0 for every axis but those listed, whose roles count from 1.
Ints roles_of(int64_t rank, const std::vector<Ints>& lists) {
  Ints roles(rank);
  for (size_t role = 0; role < lists.size(); ++role) {
    for (const int64_t axis : lists[role]) roles[axis] = static_cast<int64_t>(role) + 1;
  }
  return roles;
}

Dim elements_along(Expr x, const Ints& axes) { return gathered(x.shape(), axes).elements(); }

/// Takes `parameter` out of its place if it varies along `axes` alone, and returns it in the shape of those axes.
Expr take_operand(Expr& parameter, Expr x, const Ints& axes) {
  if (!parameter || !varies_only_along(parameter.shape(), axes, x.rank())) return {};
  const Shape dims = gathered(x.shape(), axes), own = gathered(parameter.shape().widened(x.rank()), axes);
  if (!dims.is_static() || (own != dims && !parameter.is_constant())) return {};
  return broadcast_to(reshape(std::exchange(parameter, Expr()), own), dims);
}

/// The gamma and beta of an operator that holds them along `axes`, in the shape of those axes or flat.
/// What it cannot hold stays in `parts`, to be applied after it.
std::array<Expr, 2> take_operands(NormParts& parts, const Ints& axes, bool flat, bool takes_shift = true) {
  Expr gamma = take_operand(parts.scale, parts.x, axes);
  Expr beta = takes_shift && !parts.scale ? take_operand(parts.shift, parts.x, axes) : Expr();
  Shape shape = flat ? Shape{elements_along(parts.x, axes)} : gathered(parts.x.shape(), axes);
  if (!shape.is_static()) shape = Ints{1};
  Builder& builder = parts.x.builder();
  return {gamma ? reshape(gamma, shape) : builder.filled(shape.extents(), 1, parts.x.dtype()),
          beta ? reshape(beta, shape) : builder.filled(shape.extents(), 0, parts.x.dtype())};
}

Expr as_primitives(NormParts& parts) {
  const Normalization& norm = parts.norm;
  const Expr d = norm.centred ? parts.x - mean(parts.x, norm.axes) : parts.x;
  if (parts.standardize && !norm.epsilon_outside) return affine(parts.standardize(d, norm), parts.scale, parts.shift);
  // ONE's --fuse_rmsnorm takes d * RSQRT(MEAN(d * d) + epsilon) for a norm over the last axis, whatever its axes.
  const Expr variance = mean(norm.axes == Ints{d.rank() - 1} ? d * d : square(d), norm.axes);
  if (norm.epsilon_outside) return affine(d / (sqrt(variance) + norm.epsilon), parts.scale, parts.shift);
  const Expr shifted = norm.epsilon == 0 ? variance : variance + norm.epsilon;
  return affine(parts.rounds_once ? d / sqrt(shifted) : d * rsqrt(shifted), parts.scale, parts.shift);
}

/// INSTANCE_NORM takes statistics over H and W of [N,H,W,C], for each of the batch and the `channels`.
Expr as_instance_norm(NormParts& parts, const Ints& channels) {
  const Expr x = parts.x;
  const Ints& axes = parts.norm.axes;
  const Ints roles = roles_of(x.rank(), {axes, channels});
  // Where no TRANSPOSE is needed, the tensor is an image already and keeps its height.
  const bool has_height = axes.size() > 1 && std::ranges::is_sorted(roles) && !channels.empty();
  const Dim height = has_height ? x.dim(axes[0]) : 1;
  const Dim width = elements_along(x, has_height ? Ints(axes.begin() + 1, axes.end()) : axes);
  const Sorted sorted(x, roles);
  const Expr image = sorted.as({elements_along(x, other_axes(concatenated(axes, channels), x.rank())), height, width,
                                elements_along(x, channels)});
  const auto [gamma, beta] = take_operands(parts, channels, true);
  const Expr y = x.builder().add(Op::InstanceNorm, {image, gamma, beta}, {attr::epsilon(parts.norm.epsilon)});
  return affine(sorted.restore(y), parts.scale, parts.shift);
}

/// The axes after the normalized ones, which are the channels as they stand.
Ints trailing_axes(const NormParts& parts) { return iota(parts.norm.axes.back() + 1, parts.x.rank()); }

Expr as_batched_instance_norm(NormParts& parts) { return as_instance_norm(parts, trailing_axes(parts)); }

/// The rows become channels, and only a leading axis beside them stays the batch.
Expr as_transposed_instance_norm(NormParts& parts) {
  const Ints& axes = parts.norm.axes;
  const bool adjacent = axes.back() - axes.front() + 1 == std::ssize(axes);
  if (adjacent && elements_along(parts.x, trailing_axes(parts)) != 1) return as_batched_instance_norm(parts);
  Ints channels = other_axes(axes, parts.x.rank());
  if (channels.size() > 1 && channels[0] == 0) channels.erase(channels.begin());
  return as_instance_norm(parts, channels);
}

bool fits_rms_norm(const NormParts& parts) {
  const int64_t rank = parts.x.rank();
  return parts.norm.axes == Ints{rank - 1} && (rank == 3 || rank == 4);
}

Expr as_rms_norm(NormParts& parts) {
  const Ints& axes = parts.norm.axes;
  const Expr d = parts.norm.centred ? parts.x - mean(parts.x, axes) : parts.x;
  const Sorted sorted(d, roles_of(d.rank(), {axes}));
  const Expr rows =
      fits_rms_norm(parts) ? d : sorted.as({1, elements_along(d, other_axes(axes, d.rank())), elements_along(d, axes)});
  const Expr gamma = take_operands(parts, axes, true, false)[0];
  const Expr y = d.builder().add(Op::RmsNorm, {rows, gamma}, {attr::epsilon(parts.norm.epsilon)});
  return affine(sorted.restore(y), parts.scale, parts.shift);
}

Expr as_layer_norm_operator(NormParts& parts) {
  const Ints kept = other_axes(parts.norm.axes, parts.x.rank()), perm = concatenated(kept, parts.norm.axes);
  const auto [gamma, beta] = take_operands(parts, parts.norm.axes, false);
  const Expr y = parts.x.builder().add(Op::LayerNorm, {transpose(parts.x, perm), gamma, beta},
                                       {attr::axis(std::ssize(kept)), attr::epsilon(parts.norm.epsilon)});
  return affine(transpose(y, inverse(perm)), parts.scale, parts.shift);
}

Expr as_group_norm_operator(NormParts& parts) {
  const Normalization& norm = parts.norm;
  const auto [gamma, beta] = take_operands(parts, {norm.channel_axis}, true);
  const Attributes attributes{attr::groups(norm.groups), attr::channel_axis(norm.channel_axis),
                              attr::epsilon(norm.epsilon)};
  return affine(parts.x.builder().add(Op::GroupNorm, {parts.x, gamma, beta}, attributes), parts.scale, parts.shift);
}

Expr as_mean_variance_operator(NormParts& parts) {
  const Attributes attributes{attr::axes(parts.norm.axes), attr::epsilon(parts.norm.epsilon)};
  return affine(apply(Op::MeanVarianceNorm, parts.x, attributes), parts.scale, parts.shift);
}

struct NormLowering {
  Expr (*build)(NormParts&);
  std::string_view result;
};

constexpr NormLowering primitives{as_primitives, "primitives"};
constexpr NormLowering instance_norm{as_transposed_instance_norm, "INSTANCE_NORM"};
constexpr NormLowering batched_instance_norm{as_batched_instance_norm, "INSTANCE_NORM over a batch of rows"};
constexpr NormLowering rms_norm{as_rms_norm, "RMS_NORM"};
constexpr NormLowering layer_norm_operator{as_layer_norm_operator, "CUSTOM LayerNorm"};
constexpr NormLowering group_norm_operator{as_group_norm_operator, "CUSTOM GroupNorm"};
constexpr NormLowering mean_variance_operator{as_mean_variance_operator, "CUSTOM MeanVarianceNormalization"};

const NormLowering& preferred_lowering(const NormParts& parts, const NormPlan::Choice& choice) {
  const Normalization& norm = parts.norm;
  const bool is_whole = choice.form == NormForm::Whole;
  if (is_whole && choice.kind == NormKind::MeanVariance) return mean_variance_operator;
  if (norm.epsilon_outside || parts.x.dtype() != DType::F32) return primitives;
  switch (choice.form) {
    case NormForm::Primitives: return primitives;
    case NormForm::InstanceNorm: return instance_norm;
    case NormForm::BatchedInstanceNorm: return batched_instance_norm;
    case NormForm::RmsNorm: return rms_norm;
    case NormForm::Fitting:
      if (!norm.centred) return norm.is_over_trailing_axes(parts.x.rank()) ? rms_norm : primitives;
      return parts.x.rank() == 4 && norm.axes == Ints{1, 2} ? instance_norm : primitives;
    case NormForm::Whole: break;
  }
  if (choice.kind == NormKind::Layer) return layer_norm_operator;
  if (choice.kind == NormKind::Group) return group_norm_operator;
  return norm.centred ? instance_norm : rms_norm;
}

/// The preferred one, or primitives if the target would not run it. It may move the epsilon of `parts`.
const NormLowering& lowering_for(const Node& node, NormParts& parts, const NormPlan& plan) {
  const NormPlan::Choice choice = plan.choose(node);
  Normalization& norm = parts.norm;
  const bool takes_inner_epsilon = choice.form == NormForm::InstanceNorm || choice.form == NormForm::RmsNorm;
  if (norm.epsilon_outside && norm.epsilon <= largest_outer_epsilon && takes_inner_epsilon &&
      plan.moves_epsilon_inside()) {
    norm.epsilon *= norm.epsilon;
    norm.epsilon_outside = false;
  }
  const NormLowering& preferred = preferred_lowering(parts, choice);
  if (choice.form == NormForm::Whole) return preferred;
  const bool is_taken = &preferred == &rms_norm ? plan.takes(Op::RmsNorm, fits_rms_norm(parts) ? parts.x.rank() : 3)
                                                : plan.takes(Op::InstanceNorm, 4);
  // INSTANCE_NORM has two axes for the elements of one mean, and RMS_NORM has one.
  const Dim length = elements_along(parts.x, parts.norm.axes) / parts.norm.groups;
  const bool fits = plan.fits_in_axes(length, &preferred == &rms_norm ? 1 : 2);
  return ((is_taken && fits) || choice.is_requested) && !plan.is_constrained(node) ? preferred : primitives;
}

/// Splits the channels into [groups, channels of a group], and lowers the plain norm that is left.
Expr lower_in_groups(const NormParts& parts, const NormLowering& lowering) {
  const Normalization& norm = parts.norm;
  const Shape& shape = parts.x.shape();
  const int64_t channel = norm.channel_axis;
  const Dim before = shape.part(1, channel).elements(), after = shape.part(channel + 1, shape.rank()).elements();
  const Dim width = shape[channel] / norm.groups * after;
  NormParts inner = parts;
  inner.x =
      reshape(parts.x, before == 1 ? Shape{shape[0], norm.groups, width} : Shape{shape[0], before, norm.groups, width});
  inner.norm = {before == 1 ? Ints{2} : Ints{1, 3}, norm.epsilon, norm.centred, norm.epsilon_outside};
  inner.scale = inner.shift = {};
  return affine(reshape_like(lowering.build(inner), parts.x), parts.scale, parts.shift);
}

/// Primitives that merge no axes, and so need no size that the input does not have.
Expr as_unmerged_primitives(NormParts parts) {
  if (parts.norm.groups == 1) return as_primitives(parts);
  const NormParts whole = parts;
  const int64_t channel = whole.norm.channel_axis;
  Shape shape = whole.x.shape().with({channel}, whole.x.dim(channel) / whole.norm.groups);
  shape.insert(shape.begin() + channel, whole.norm.groups);
  parts.x = reshape(whole.x, shape);
  parts.norm.axes = other_axes({0, channel}, shape.rank());
  parts.scale = parts.shift = {};
  return affine(reshape_like(as_primitives(parts), whole.x), whole.scale, whole.shift);
}

}  // namespace

Rewrite lowered_norm(const Match& m, const NormPlan& plan, const Standardize& standardize) {
  NormParts parts(m.root(), m.builder());
  parts.standardize = standardize;
  parts.rounds_once = m.builder().discontinuities().follow(m.root().output());
  const NormLowering& lowering = lowering_for(m.root(), parts, plan);
  const Normalization& norm = parts.norm;
  const bool in_groups = norm.groups > 1 && &lowering != &group_norm_operator;
  Rewrite rewrite;
  std::string result(lowering.result);
  NormParts consumed = parts;
  if (const auto obstacle =
          try_input([&] { rewrite = in_groups ? lower_in_groups(parts, lowering) : lowering.build(consumed); })) {
    result = fmt::format("primitives, because {}", *obstacle);
    // To decline would leave a NORM, which no file can hold.
    const auto error = try_input([&] { rewrite = as_unmerged_primitives(parts); });
    require(!error, "this normalization cannot be lowered: {}", error.value_or(""));
  }
  rewrite.remark = {
      Remark::Kind::NormLowered,
      {},
      fmt::format("{} over axes {} of {} became {}", plan.choose(m.root()).kind, norm.axes, parts.x.type(), result)};
  return rewrite;
}

Rule lower_norm(const NormPlan& plan) {
  return {"lower_norm", m_any_op({Op::Norm}), [plan](const Match& m) { return lowered_norm(m, plan); }};
}

bool is_lowered_to_primitives(const Node& norm, Graph& graph, const NormPlan& plan) {
  Builder builder(graph, nullptr);
  NormParts parts(norm, builder);
  return &lowering_for(norm, parts, plan) == &primitives;
}

}  // namespace circlet
