// Normalizations. Each that takes its statistics from its input is one NORM.
#include "frontend/onnx/builders/sliding.h"
#include "frontend/onnx/lowering.h"

namespace circlet::from_onnx {
namespace {

float epsilon_of(Call& call) { return call.number("epsilon", 1e-5F); }

Ints trailing_axes(Call& call, Expr x) { return iota(resolve_axis(call.integer("axis", -1), x.rank()), x.rank()); }

/// A parameter that starts at the channel axis, in the shape in which it broadcasts against x.
Expr per_channel(Expr parameter, Expr x) {
  const int64_t rank = std::max<int64_t>(x.rank() - 1, 1);
  require(parameter.rank() <= rank && parameter.rank() > 0 && (x.rank() < 2 || may_equal(parameter.dim(0), x.dim(1))),
          "a parameter {} does not fit the channels of {}", parameter.shape(), x.shape());
  return cast(unsqueeze(parameter, iota(parameter.rank(), rank)), x.dtype());
}

std::vector<Expr> lower_layer_norm(Call& call) {
  call.ignore({"stash_type"});
  const Expr x = call.input(0), scale = call.input(1), shift = call.optional_input(2);
  const Normalization norm{trailing_axes(call, x), epsilon_of(call)};
  const Expr y = normalize(x, norm, scale, shift);
  if (!call.wants_output(1) && !call.wants_output(2)) return {y};
  const Expr centre = mean(x, norm.axes);
  return {y, centre, rsqrt(mean(square(x - centre), norm.axes) + norm.epsilon)};
}

std::vector<Expr> lower_rms_norm(Call& call) {
  call.ignore({"stash_type"});
  const Expr x = call.input(0);
  const Normalization norm{.axes = trailing_axes(call, x), .epsilon = epsilon_of(call), .centred = false};
  const Expr y = normalize(x, norm, call.input(1));
  if (!call.wants_output(1)) return {y};
  return {y, rsqrt(mean(square(x), norm.axes) + norm.epsilon)};
}

Expr lower_instance_norm(Call& call) {
  const Expr x = call.input(0), scale = per_channel(call.input(1), x), shift = per_channel(call.input(2), x);
  return normalize(x, {spatial_axes(x), epsilon_of(call)}, scale, shift);
}

Expr lower_group_norm(Call& call) {
  const Expr x = call.input(0);
  const int64_t groups = call.get<int64_t>("num_groups"), channels = x.dim(1).value();
  require(groups > 0 && channels % groups == 0, "{} channels do not divide into {} groups", channels, groups);
  const auto parameter = [&](size_t index) {
    const Expr given = call.input(index);
    if (call.opset() >= 21 || given.shape() != Shape{groups}) return per_channel(given, x);
    return per_channel(reshape(broadcast_to(unsqueeze(given, {1}), {groups, channels / groups}), {channels}), x);
  };
  const Expr scale = parameter(1), shift = parameter(2);
  const Normalization norm{.axes = iota(1, x.rank()), .epsilon = epsilon_of(call), .groups = groups, .channel_axis = 1};
  call.ignore({"stash_type"});
  return normalize(x, norm, scale, shift);
}

Expr lower_mean_variance_norm(Call& call) {
  const Expr x = call.input(0);
  const Ints axes = call.ints("axes", {0, 2, 3});
  return normalize(x, {.axes = axes.empty() ? iota(0, x.rank()) : resolve_axes(axes, x.rank()),
                       .epsilon = 1e-9F,
                       .epsilon_outside = true});
}

std::vector<Expr> lower_batch_norm(Call& call) {
  const Expr x = call.input(0), scale = per_channel(call.input(1), x), shift = per_channel(call.input(2), x);
  const Expr centre = per_channel(call.input(3), x), variance = per_channel(call.input(4), x);
  const float epsilon = epsilon_of(call), momentum = call.number("momentum", 0.9F);
  // The shapes of the parameters say all that `spatial` does.
  call.ignore({"spatial"});
  if (!call.flag("training_mode")) {
    require<Unsupported>(call.opset() >= 14 || call.output_count() == 1, "training is not supported before opset 14");
    const Expr factor = scale / sqrt(variance + epsilon);
    return {affine(x, factor, shift - centre * factor)};
  }
  const Ints axes = other_axes({1}, x.rank());
  const auto updated = [&](Expr running, Expr now) {
    return running * momentum + cast(reshape_like(now, running), running.dtype()) * (1 - momentum);
  };
  const Expr batch_centre = mean(x, axes);
  return {normalize(x, {axes, epsilon}, scale, shift), updated(call.input(3), batch_centre),
          updated(call.input(4), mean(square(x - batch_centre), axes))};
}

Expr lower_lp_norm(Call& call) {
  const Expr x = call.input(0);
  const int64_t axis = call.integer("axis", -1), p = call.integer("p", 2);
  require(p == 1 || p == 2, "p must be 1 or 2, but is {}", p);
  const Expr length = p == 1 ? sum(abs(x), {axis}) : sqrt(sum(square(x), {axis}));
  return x / select(equal(length, 0), 1, length);
}

Expr lower_local_response_norm(Call& call) {
  // The squares would overflow 16 bits.
  const Expr given = call.input(0), x = given.dtype() == DType::F16 ? cast(given, DType::F32) : given;
  const int64_t size = call.get<int64_t>("size");
  require(size > 0 && x.rank() > 1, "a size of {} does not fit the input {}", size, x.shape());
  const Expr squares = pad_axis(square(x), 1, (size - 1) / 2, size / 2);
  const Expr energy =
      combine(Op::Add, taps(squares, 1, {size})) * (call.number("alpha", 1e-4F) / static_cast<double>(size));
  return cast(x * pow(energy + call.number("bias", 1), -call.number("beta", 0.75F)), given.dtype());
}

}  // namespace

Lowerings normalization_lowerings() {
  return {
      {"BatchNormalization", lower_batch_norm, "No training before opset 14."},
      {"GroupNormalization", lower_group_norm},
      {"InstanceNormalization", lower_instance_norm},
      {"LRN", lower_local_response_norm},
      {"LayerNormalization", lower_layer_norm},
      {"LpNormalization", lower_lp_norm},
      {"MeanVarianceNormalization", lower_mean_variance_norm},
      {"RMSNormalization", lower_rms_norm},
      {"SimplifiedLayerNormalization", lower_rms_norm},
  };
}

}  // namespace circlet::from_onnx
