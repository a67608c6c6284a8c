// Elementwise arithmetic, and casts.
#include <cmath>

#include "frontend/onnx/builders/elementary.h"
#include "frontend/onnx/lowering.h"
#include "frontend/onnx/scope.h"
#include "ir/analysis/constants.h"

namespace circlet::from_onnx {
namespace {

template <Op op>
Expr as_variadic(Call& call) {
  Expr total;
  for (const Expr& x : call.inputs()) total = total ? apply(op, total, x) : x;
  return total;
}

Expr lower_mean(Call& call) { return as_variadic<Op::Add>(call) / std::ssize(call.inputs()); }

Expr lower_tan(Call& call) {
  const Expr sine = as_unary<Op::Sin>(call);
  return sine / as_unary<Op::Cos>(call);
}

Expr lower_pow(Call& call) {
  const Expr x = call.input(0), exponent = call.input(1);
  const std::optional<double> uniform = uniform_value(*exponent.value());
  const bool is_whole = is_integer(exponent.dtype()) || (uniform >= 0.0 && *uniform == std::floor(*uniform));
  if (is_float(x.dtype()) || is_whole) return pow(x, cast(exponent, x.dtype()));
  // float32 would lose the low digits of the integers.
  const Expr base = cast(x, DType::F64);
  return cast(pow(base, cast(exponent, DType::F64)), x.dtype());
}

Expr lower_mod(Call& call) {
  const Expr a = call.input(0), b = call.input(1);
  if (!call.flag("fmod") || is_unsigned(a.dtype())) return apply(Op::FloorMod, a, b);
  const Expr dividend = abs(a), remainder = apply(Op::FloorMod, dividend, abs(b)), negated = -remainder;
  return select(a < 0, negated, remainder);
}

Expr lower_clip(Call& call) {
  Expr x = call.input(0);
  const auto bound = [&](Expr given) { return cast(reshape(given, {}), x.dtype()); };
  if (const Expr low = call.attribute_or_input("min", 11, 1)) x = maximum(x, bound(low));
  if (const Expr high = call.attribute_or_input("max", 11, 2)) x = minimum(x, bound(high));
  return x;
}

Expr cast_input(Call& call, DType dtype) {
  call.ignore({"saturate", "round_mode"});  // They bear only on 8-bit floats, which are refused.
  return call.import().floats.converted(call.input(0), dtype);
}

}  // namespace

Lowerings arithmetic_lowerings() {
  static constexpr Lowering table[] = {
      {"Abs", as_unary<Op::Abs>},
      {"Add", as_binary<Op::Add>},
      {"Cast", [](Call& call) { return cast_input(call, dtype_numbered(call.get<int64_t>("to"))); }},
      {"CastLike", [](Call& call) { return cast_input(call, call.input(1).dtype()); }},
      {"Ceil", as_unary<Op::Ceil>},
      {"Clip", lower_clip},
      {"Cos", as_unary<Op::Cos>},
      {"Div", as_binary<Op::Div>},
      {"Erf", as_unary<Op::Erf>},
      {"Exp", as_unary<Op::Exp>},
      {"Floor", as_unary<Op::Floor>},
      {"Log", as_unary<Op::Log>},
      {"Max", as_variadic<Op::Maximum>},
      {"Mean", lower_mean},
      {"Min", as_variadic<Op::Minimum>},
      {"Mod", lower_mod},
      {"Mul", as_binary<Op::Mul>},
      {"Neg", as_unary<Op::Neg>},
      {"Pow", lower_pow},
      {"Reciprocal", [](Call& call) { return 1 / call.input(0); }},
      {"Round", as_unary<Op::Round>},
      {"Sign", as_unary<Op::Sign>},
      {"Sin", as_unary<Op::Sin>},
      {"Sqrt", as_unary<Op::Sqrt>},
      {"Sub", as_binary<Op::Sub>},
      {"Sum", as_variadic<Op::Add>},
      {"Tan", lower_tan},
  };
  return table;
}

}  // namespace circlet::from_onnx
