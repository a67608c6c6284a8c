// Comparisons, logical operators and selection. Those on the bits of integers are exact arithmetic, since no runtime of
// Circle has them.
#include <cmath>

#include "frontend/onnx/builders/elementary.h"
#include "frontend/onnx/lowering.h"

namespace circlet::from_onnx {
namespace {

Expr lower_is_inf(Call& call) {
  const Expr x = call.input(0);
  const bool positive = call.flag("detect_positive", true), negative = call.flag("detect_negative", true);
  if (positive && negative) return equal(abs(x), INFINITY);
  if (positive || negative) return equal(x, positive ? INFINITY : -INFINITY);
  return x > INFINITY;
}

Expr lower_where(Call& call) {
  const Expr condition = call.input(0), if_true = call.input(1), if_false = call.input(2);
  return select(condition, if_true, if_false);
}

/// An integer type, and the signed one of at least 32 bits that its values are computed in.
struct Bits {
  explicit Bits(Expr x) : builder(x.builder()), dtype(x.dtype()) {
    require<Unsupported>(is_integer(dtype) && dtype != DType::U64, "type {} is not supported", dtype);
  }

  int64_t count() const { return 8 * byte_width(dtype); }
  int64_t below_sign() const { return is_unsigned(dtype) ? count() : count() - 1; }
  DType wide() const { return below_sign() < 32 ? DType::I32 : DType::I64; }
  Expr widened(Expr x) const { return cast(x, wide()); }
  /// 1, 2, 4... in two's complement.
  Expr powers(int64_t how_many) const {
    Ints values = iota(0, how_many);
    for (int64_t& value : values) value = static_cast<int64_t>(uint64_t{1} << value);
    return builder.constant(Tensor::of({how_many}, values).converted(wide()));
  }

  Builder& builder;
  DType dtype;
};

/// The sum of the weights of the bits that both have.
Expr common_bits(const Bits& bits, Expr a, Expr b) {
  const Expr weights = bits.powers(bits.below_sign());
  const auto digits = [&](Expr x) { return apply(Op::FloorMod, apply(Op::FloorDiv, unsqueeze(x, {-1}), weights), 2); };
  const Expr of_a = digits(a), low = reduce(Op::Sum, of_a * digits(b) * weights, {-1}, false);
  if (is_unsigned(bits.dtype)) return low;
  return low + cast(maximum(a, b) < 0, bits.wide()) * -std::exp2(bits.below_sign());
}

/// No step overflows, since each only adds bits that are clear or takes away bits that are set.
template <Expr (*formula)(Expr a, Expr b, Expr both)>
Expr as_bitwise(Call& call) {
  const Bits bits(call.input(0));
  const Expr a = bits.widened(call.input(0)), b = bits.widened(call.input(1));
  return cast(formula(a, b, common_bits(bits, a, b)), bits.dtype);
}

Expr bitwise_and(Expr, Expr, Expr both) { return both; }
Expr bitwise_or(Expr a, Expr b, Expr both) { return a + (b - both); }
Expr bitwise_xor(Expr a, Expr b, Expr both) { return bitwise_or(a, b, both) - both; }

Expr lower_bit_shift(Call& call) {
  const Bits bits(call.input(0));
  const Expr x = bits.widened(call.input(0)), amount = bits.widened(call.input(1));
  const bool left = call.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  const int64_t limit = left ? bits.count() : bits.below_sign();
  const Expr clamped = minimum(maximum(amount, 0), limit - 1), factor = gather(bits.powers(limit), clamped, 0);
  const Expr shifted = left ? x * factor : apply(Op::FloorDiv, x, factor);
  // Any other amount leaves only what is shifted in.
  const Term filling = left ? Term(0) : -cast(x < 0, bits.wide());
  return cast(select(equal(amount, clamped), shifted, filling), bits.dtype);
}

Expr lower_bit_cast(Call& call) {
  const Expr x = call.input(0);
  const DType to = dtype_numbered(call.get<int64_t>("to"));
  require<Unsupported>(!is_float(x.dtype()) && is_integer(to), "the bits of {} cannot be read as {}", x.dtype(), to);
  require(byte_width(to) == byte_width(x.dtype()), "{} and {} differ in width", x.dtype(), to);
  return cast(x, to);
}

}  // namespace

Lowerings logic_lowerings() {
  constexpr std::string_view limits = "Not uint64.";
  return {
      {"And", as_binary<Op::LogicalAnd>},
      {"BitCast", lower_bit_cast, "From integers or bool to integers."},
      {"BitShift", lower_bit_shift, limits},
      {"BitwiseAnd", as_bitwise<bitwise_and>, limits},
      {"BitwiseNot", [](Call& call) { return complement(call.input(0)); }},
      {"BitwiseOr", as_bitwise<bitwise_or>, limits},
      {"BitwiseXor", as_bitwise<bitwise_xor>, limits},
      {"Equal", as_binary<Op::Equal>},
      {"Greater", as_binary<Op::Greater>},
      {"GreaterOrEqual", as_binary<Op::GreaterEqual>},
      {"IsInf", lower_is_inf},
      {"IsNaN", [](Call& call) { return not_equal(call.input(0), call.input(0)); }},
      {"Less", as_binary<Op::Less>},
      {"LessOrEqual", as_binary<Op::LessEqual>},
      {"Not", as_unary<Op::LogicalNot>},
      {"Or", as_binary<Op::LogicalOr>},
      {"Where", lower_where},
      {"Xor", as_binary<Op::NotEqual>},
  };
}

}  // namespace circlet::from_onnx
