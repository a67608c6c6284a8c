// Elementwise arithmetic, and casts.
#include <cmath>

#include "frontend/onnx/builders/dims.h"
#include "frontend/onnx/builders/elementary.h"
#include "frontend/onnx/lowering.h"
#include "frontend/onnx/scope.h"
#include "ir/analysis/constants.h"
#include "ir/analysis/ranges.h"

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

/// A float to a power n that is a whole number.
Expr whole_power(Expr x, Expr n) {
  // LiteRT raises to a single whole exponent by repeated squaring, whose error grows in step with the exponent.
  constexpr double most_squared = 1 << 10;
  const Expr real = cast(n, x.dtype());
  const bool is_single = n.shape().elements() == 1;
  const Interval plain = is_single ? Interval{-0x1p24, most_squared} : Interval{-0x1p24, 0x1p24};
  Expr y = pow(x, real);
  if (plain.holds(range_of(*n.value()).value_or(Interval()))) return y;
  if (is_single) y = select(real > most_squared, exp(log(abs(x)) * real), y);
  // From 2^24 on every float32 is even, so the sign comes from n itself.
  const Expr is_odd = not_equal(apply(Op::FloorMod, n, 2), 0), negative = -abs(y);
  return select(is_odd, select(x < 0, negative, y), y);
}

/// An exponent in the integer type of its base. One that does not fit keeps its sign and parity, which decide the
/// powers of -1, 0 and 1. All others overflow.
Expr exponent_in(DType dtype, Expr n) {
  if (dtype != DType::I32 || fits_int32(n)) return cast(n, dtype);
  const Expr wide = cast(n, DType::I64), odd = apply(Op::FloorMod, wide, 2);
  return cast(clamp(wide - odd, -0x1p30, 0x1p30) + odd, dtype);
}

Expr lower_pow(Call& call) {
  const Expr x = call.input(0), exponent = call.input(1);
  const std::optional<double> uniform = uniform_value(*exponent.value());
  const bool is_whole =
      is_integer(exponent.dtype()) || (uniform >= 0.0 && *uniform < 0x1p62 && *uniform == std::floor(*uniform));
  if (is_float(x.dtype())) return is_whole ? whole_power(x, exponent) : pow(x, cast(exponent, x.dtype()));
  if (is_whole) return pow(x, exponent_in(x.dtype(), exponent));
  // float32 would lose the low digits of the integers.
  const Expr base = cast(x, DType::F64);
  return cast(pow(base, cast(exponent, DType::F64)), x.dtype());
}

/// The remainder with the sign of `a`. It takes no magnitudes, since the least integer has none.
Expr truncated_remainder(Expr a, Expr b) {
  // Dividing the least integer by -1 traps, and 1 leaves the same remainder.
  const Expr divisor = b + cast(equal(b, -1), b.dtype()) * 2, floored = apply(Op::FloorMod, a, divisor);
  const Expr signs_differ = not_equal(a < 0, b < 0);
  return floored - divisor * cast(not_equal(floored, 0) & signs_differ, a.dtype());
}

Expr lower_mod(Call& call) {
  const Expr a = call.input(0), b = call.input(1);
  const auto is_natural = [](Expr x) {
    return is_unsigned(x.dtype()) || range_of(*x.value()).value_or(Interval()).low >= 0;
  };
  if (!call.flag("fmod") || (is_natural(a) && is_natural(b))) return apply(Op::FloorMod, a, b);
  if (!is_float(a.dtype())) return truncated_remainder(a, b);
  const Expr dividend = abs(a), remainder = apply(Op::FloorMod, dividend, abs(b)), negated = -remainder;
  return select(a < 0, negated, remainder);
}

Expr lower_clip(Call& call) {
  Expr x = call.input(0);
  const auto bound = [&](Expr given) { return cast(reshape(given, {}), x.dtype()); };
  // Runtimes pass a NaN on only from the second operand.
  if (const Expr low = call.attribute_or_input("min", 11, 1)) x = maximum(bound(low), x);
  if (const Expr high = call.attribute_or_input("max", 11, 2)) x = minimum(bound(high), x);
  return x;
}

Expr cast_input(Call& call, DType dtype) {
  call.ignore({"saturate", "round_mode"});  // They bear only on 8-bit floats, which are refused.
  Expr x = call.input(0);
  // Shape inference follows a cast as if it kept the value, so one that may wrap does so beforehand.
  if (dtype == DType::I32 && x.value()->symbolic && !fits_int32(x))
    x = apply(Op::FloorMod, x + 0x1p31, 0x1p32) - 0x1p31;
  return call.import().floats.converted(x, dtype);
}

}  // namespace

Lowerings arithmetic_lowerings() {
  return {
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
}

}  // namespace circlet::from_onnx
