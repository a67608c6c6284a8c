// Activation functions, and what does nothing at inference.
#include "frontend/onnx/lowering.h"

namespace circlet::from_onnx {
namespace {

Expr lower_gelu(Call& call) {
  return apply(Op::Gelu, call.input(0), {attr::approximate(call.choice("approximate", {"none", "tanh"}) == "tanh")});
}

template <Op op>
Expr as_softmax(Call& call) {
  const Expr x = call.input(0);
  const int64_t axis = resolve_axis(call.integer("axis", call.opset() < 13 ? 1 : -1), x.rank());
  if (call.opset() >= 13 || axis == x.rank() - 1) return softmax(x, axis, op);
  // Before opset 13 it runs over all the axes from `axis` on.
  const Shape rows = joined(x.shape().part(0, axis), {x.shape().part(axis, x.rank()).elements()});
  return reshape_like(softmax(reshape(x, rows), -1, op), x);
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

Lowerings activation_lowerings() {
  static constexpr Lowering table[] = {
      {"Dropout", lower_dropout},
      {"Gelu", lower_gelu},
      {"Identity", [](Call& call) { return call.input(0); }},
      {"LogSoftmax", as_softmax<Op::LogSoftmax>},
      {"Relu", as_unary<Op::Relu>},
      {"Sigmoid", as_unary<Op::Logistic>},
      {"Softmax", as_softmax<Op::Softmax>},
      {"Tanh", as_unary<Op::Tanh>},
  };
  return table;
}

}  // namespace circlet::from_onnx
