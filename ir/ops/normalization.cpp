#include "ir/ops/normalization.h"

#include <array>

#include "ir/ops/infer/infer.h"

namespace circlet {
namespace {

Normalization read(const infer::Operands& x, int64_t rank) {
  const float epsilon = x[attr::epsilon];
  const int64_t groups = std::max<int64_t>(x[attr::groups], 1);
  switch (x.op) {
    case Op::InstanceNorm:
      require<Unsupported>(rank == 3 || rank == 4, "its input must have rank 3 or 4");
      return {rank == 4 ? Ints{1, 2} : Ints{2}, epsilon};
    case Op::RmsNorm: return {.axes = {resolve_axis(-1, rank)}, .epsilon = epsilon, .centred = false};
    case Op::LayerNorm: return {iota(resolve_axis(x[attr::axis], rank), rank), epsilon};
    case Op::GroupNorm:
      return {.axes = iota(1, rank),
              .epsilon = epsilon,
              .groups = groups,
              .channel_axis = resolve_axis(x[attr::channel_axis], rank)};
    case Op::MeanVarianceNorm:
      return {.axes = resolve_axes(x[attr::axes], rank), .epsilon = epsilon, .epsilon_outside = true};
    default:
      return {resolve_axes(x[attr::axes], rank), epsilon, x[attr::centred],
              x[attr::epsilon_outside],          groups,  x[attr::channel_axis]};
  }
}

}  // namespace

Attributes Normalization::attributes() const {
  const bool grouped = groups > 1;
  return {attr::axes(axes),
          attr::epsilon(epsilon),
          attr::centred(centred),
          attr::epsilon_outside(epsilon_outside),
          attr::groups(grouped ? groups : 0),
          attr::channel_axis(grouped ? channel_axis : 0)};
}

bool Normalization::is_over_trailing_axes(int64_t rank) const {
  return groups == 1 && axes == iota(rank - std::ssize(axes), rank);
}

Normalization normalization_of(const OpView& view) {
  const Shape& shape = view.inputs[0]->type.shape;
  Normalization norm = read(view, shape.rank());
  require(!norm.axes.empty(), "it has no axis to normalize");
  if (norm.groups == 1) {
    norm.channel_axis = 0;
    return norm;
  }
  require(contains(norm.axes, norm.channel_axis), "its channel axis {} is not normalized", norm.channel_axis);
  const int64_t channels = shape[norm.channel_axis].value();
  require(channels % norm.groups == 0, "{} channels do not divide into {} groups", channels, norm.groups);
  return norm;
}

Shape parameter_shape(const OpView& view, size_t operand) {
  const infer::Operands x = view;
  const int64_t rank = x.shape(0).rank();
  if (x.op != Op::InstanceNorm && x.op != Op::GroupNorm) return x.shape(operand);
  int64_t channel_axis = rank == 3 ? 1 : rank - 1;
  if (x.op == Op::GroupNorm) channel_axis = x[attr::channel_axis];
  return Shape(Ints(rank, 1)).with({channel_axis}, x.shape(operand).elements());
}

std::string to_string(NormKind kind) {
  constexpr std::array names{"LayerNorm", "RMSNorm", "InstanceNorm", "GroupNorm", "MeanVarianceNormalization"};
  return names.at(static_cast<size_t>(kind));
}

}  // namespace circlet
