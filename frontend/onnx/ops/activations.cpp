// Activation functions, and what does nothing at inference.

#include <cmath>

#include "frontend/onnx/builders/dims.h"
#include "frontend/onnx/builders/elementary.h"
#include "frontend/onnx/lowering.h"
#include "support/text.h"

namespace circlet::from_onnx {
namespace {

Expr lower_gelu(Call& call) {
  return apply(Op::Gelu, call.input(0), {attr::approximate(call.choice("approximate", {"none", "tanh"}) == "tanh")});
}

Expr leaky_relu(Expr x, float slope) { return slope == 1 ? x : apply(Op::LeakyRelu, x, {attr::alpha(slope)}); }

/// Circle's ELU has no alpha, but it keeps the sign of x.
Expr elu(Expr x, float alpha) { return leaky_relu(apply(Op::Elu, x), alpha); }

Expr lower_selu(Call& call) {
  return elu(call.input(0), call.number("alpha", 1.67326319F)) * call.number("gamma", 1.05070102F);
}

Expr lower_celu(Call& call) {
  const Expr x = call.input(0);
  const float alpha = call.number("alpha", 1);
  require(alpha != 0, "alpha must not be 0");
  if (alpha >= 1) return alpha == 1 ? elu(x, 1) : elu(x / alpha, 1) * alpha;
  // Dividing a large positive x would overflow.
  const Expr scaled = minimum(0, x) / alpha, tail = (alpha < 0 ? expm1(scaled) : elu(scaled, 1)) * alpha;
  return select(x > 0, x, tail);
}

Expr lower_prelu(Call& call) {
  const Expr x = call.input(0), slope = call.input(1);
  return is_float(x.dtype()) ? apply(Op::Prelu, x, slope) : maximum(x, 0) + minimum(x, 0) * slope;
}

Expr hard_sigmoid(Expr x, float alpha, float beta) { return clamp(x * alpha + beta, 0, 1); }

Expr lower_hard_sigmoid(Call& call) {
  return hard_sigmoid(call.input(0), call.number("alpha", 0.2F), call.number("beta", 0.5F));
}

/// log(1 + exp(x)), with no exponent that could overflow. Where 1 + t would lose the digits of t, a Pade approximant
/// stands for its logarithm: it takes half the operators of `log1p`.
Expr softplus(Expr x) {
  const Expr t = exp(-abs(x)), numerator = t * (t + 6), small = numerator / (t * 4 + 6), large = log(t + 1);
  const Expr tail = select(t < 1. / 32, small, large);
  return relu(x) + tail;
}

/// x * tanh(softplus(x)). With p = sigmoid(x) and m = p (2 - p), that tanh is m / (2 - m).
Expr mish(Expr x) {
  const Expr p = sigmoid(x), m = p * (2 - p);
  return x * (m / (2 - m));
}

Expr softsign(Expr x) { return x / (abs(x) + 1); }

Expr lower_swish(Call& call) {
  const Expr x = call.input(0);
  const float alpha = call.number("alpha", 1);
  return x * sigmoid(alpha == 1 ? x : x * alpha);
}

Expr thresholded_relu(Expr x, float alpha) { return select(x > alpha, x, 0); }

Expr lower_shrink(Call& call) {
  const Expr given = call.input(0), x = is_float(given.dtype()) ? given : cast(given, DType::F64);
  const float bias = call.number("bias", 0), bound = call.number("lambd", 0.5F);
  const Expr above = select(x > bound, x - bias, 0);
  return cast(select(x < -bound, x + bias, above), given.dtype());
}

template <Op op>
Expr softmax_along(Expr x, int64_t axis) {
  return softmax(x, axis, op);
}

Expr hardmax_along(Expr x, int64_t axis) {
  Builder& builder = x.builder();
  const Expr first = builder.add(Op::ArgMax, {x, builder.scalar(static_cast<double>(axis), DType::I32)},
                                 {attr::index_type(DType::I32)});
  return cast(equal(unsqueeze(first, {axis}), positions(x, axis)), x.dtype());
}

template <Expr (*along)(Expr, int64_t)>
Expr as_softmax(Call& call) {
  const Expr x = call.input(0);
  const int64_t axis = resolve_axis(call.integer("axis", call.opset() < 13 ? 1 : -1), x.rank());
  if (call.opset() >= 13 || axis == x.rank() - 1) return along(x, axis);
  // Before opset 13 it runs over all the axes from `axis` on.
  const Shape rows = concatenated(x.shape().part(0, axis), {x.shape().part(axis, x.rank()).elements()});
  return reshape_like(along(reshape(x, rows), axis), x);
}

std::vector<Expr> lower_dropout(Call& call) {
  const Expr x = call.input(0), ratio = call.attribute_or_input("ratio", 12, 1), training = call.optional_input(2);
  call.ignore({"seed"});
  require<Unsupported>(!training || (ratio && ratio.is_constant() && ratio.scalar() == 0) || training.scalar() == 0,
                       "training mode is not supported");
  if (!call.wants_output(1)) return {x};
  return {x, broadcast_to(call.builder().scalar(1, call.opset() < 10 ? x.dtype() : DType::Bool), x.shape(), {x})};
}

}  // namespace

Elementwise activation_named(std::string_view name, const ActivationParameters& parameters) {
  const auto is = [&](std::string_view known) { return equal_in_any_case(name, known); };
  const auto alpha = [&](float fallback) { return parameters("alpha").value_or(fallback); };
  const auto beta = [&](float fallback) { return parameters("beta").value_or(fallback); };
  if (is("Relu")) return relu;
  if (is("Sigmoid")) return sigmoid;
  if (is("Tanh")) return [](Expr x) { return tanh(x); };
  if (is("Softsign")) return softsign;
  if (is("Softplus")) return softplus;
  if (is("Elu")) return [a = alpha(1)](Expr x) { return elu(x, a); };
  if (is("LeakyRelu")) return [a = alpha(0.01F)](Expr x) { return leaky_relu(x, a); };
  if (is("ThresholdedRelu")) return [a = alpha(1)](Expr x) { return thresholded_relu(x, a); };
  if (is("Affine")) return [a = alpha(1), b = beta(0)](Expr x) { return x * a + b; };
  if (is("ScaledTanh")) return [a = alpha(1), b = beta(1)](Expr x) { return tanh(x * b) * a; };
  if (is("HardSigmoid")) return [a = alpha(0.2F), b = beta(0.5F)](Expr x) { return hard_sigmoid(x, a, b); };
  if (is("Clip")) return [a = alpha(-INFINITY), b = beta(INFINITY)](Expr x) { return clamp(x, a, b); };
  fail<Unsupported>("activation {} is not supported", quote(name));
}

Lowerings activation_lowerings() {
  return {
      {"Celu", lower_celu},
      {"Dropout", lower_dropout, "No training, unless the ratio is 0."},
      {"Elu", [](Call& call) { return elu(call.input(0), call.number("alpha", 1)); }},
      {"Gelu", lower_gelu},
      {"HardSigmoid", lower_hard_sigmoid},
      {"HardSwish", as_unary<Op::HardSwish>},
      {"Hardmax", as_softmax<hardmax_along>},
      {"Identity", [](Call& call) { return call.input(0); }},
      {"LeakyRelu", [](Call& call) { return leaky_relu(call.input(0), call.number("alpha", 0.01F)); }},
      {"LogSoftmax", as_softmax<softmax_along<Op::LogSoftmax>>},
      {"Mish", [](Call& call) { return mish(call.input(0)); }},
      {"PRelu", lower_prelu},
      {"Relu", as_unary<Op::Relu>},
      {"Selu", lower_selu},
      {"Shrink", lower_shrink},
      {"Sigmoid", as_unary<Op::Logistic>},
      {"Softmax", as_softmax<softmax_along<Op::Softmax>>},
      {"Softplus", [](Call& call) { return softplus(call.input(0)); }},
      {"Softsign", [](Call& call) { return softsign(call.input(0)); }},
      {"Swish", lower_swish},
      {"Tanh", as_unary<Op::Tanh>},
      {"ThresholdedRelu", [](Call& call) { return thresholded_relu(call.input(0), call.number("alpha", 1)); }},
  };
}

}  // namespace circlet::from_onnx
