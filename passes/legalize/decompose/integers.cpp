// Exact decompositions for integers that fit no type in which the target has the operator. They rely on ADD, SUB and
// MUL, which wrap, on comparisons and on FLOOR_MOD.
#include <cmath>

#include "ir/analysis/ranges.h"
#include "passes/layout/permutations.h"
#include "passes/legalize/operands.h"
#include "passes/legalize/patterns.h"

namespace circlet {
namespace {

Rewrite select_by_arithmetic(const Match& m) {
  const Expr if_true = m.input(1), if_false = m.input(2), chosen = cast(m.input(0), if_true.dtype());
  return if_true * chosen + if_false * (1 - chosen);
}

Rewrite extreme_by_select(const Match& m) {
  const Expr a = m.input(0), b = m.input(1);
  return select(m.root().op == Op::Maximum ? a > b : a < b, a, b);
}

Rewrite broadcast_by_add(const Match& m) {
  const Expr x = m.input(0), zero = m.builder().scalar(0, x.dtype());
  Shape repeats = m.result().shape();
  if (!repeats.is_static()) return x + m.builder().add(Op::Fill, {m.input(1), zero});
  for (int64_t axis = 1; axis <= x.rank(); ++axis) {
    if (x.dim(-axis) == repeats.end()[-axis]) repeats.end()[-axis] = 1;
  }
  return x + filled(repeats, zero, x);
}

/// n / d in int64, where d divides n. Each estimate in float32 is made to fall short, and gains 19 bits.
Expr exact_quotient_of(Expr n, Expr d) {
  const Expr divisor = cast(d, DType::F32);
  Expr quotient;
  for (int round = 0; round < 3; ++round) {
    const Expr part = cast(cast(n, DType::F32) / divisor * (1 - 0x1p-20), DType::I64);
    quotient = quotient ? quotient + part : part;
    n = n - part * d;
  }
  return quotient + cast(apply(Op::Round, cast(n, DType::F32) / divisor), DType::I64);
}

/// DIV rounds towards zero and FLOOR_DIV down. They differ by 1 where the quotient is negative and not whole.
Rewrite divide_integers(const Match& m, bool has_int32_division, bool has_int32_floor_division) {
  const Expr a = m.input(0), b = m.input(1);
  if (a.dtype() == DType::I32) {
    // Each is made of the other, so the target must have that one.
    if (!(m.root().op == Op::FloorDiv ? has_int32_division : has_int32_floor_division)) return {};
    if (m.root().op == Op::FloorDiv) {
      const Expr truncated = a / b;
      return truncated - cast(not_equal(apply(Op::FloorMod, a, b), a - truncated * b), DType::I32);
    }
    const Expr floored = apply(Op::FloorDiv, a, b);
    return floored + cast((floored < 0) & not_equal(floored * b, a), DType::I32);
  }
  const Expr modulus = apply(Op::FloorMod, a, b);
  const auto is_never_negative = [](Expr x) { return range_of(*x.value()).value_or(Interval()).low >= 0; };
  if (is_never_negative(a) && is_never_negative(b)) return exact_quotient_of(a - modulus, b);
  const Expr differ = cast(not_equal(modulus, 0) & not_equal(a < 0, b < 0), DType::I64);
  const Expr truncated = exact_quotient_of(a - (modulus - differ * b), b);
  return m.root().op == Op::Div ? truncated : truncated - differ;
}

/// The remainder of DIV has the sign of the dividend, and that of FLOOR_MOD has the divisor's.
Rewrite floor_mod_by_div(const Match& m) {
  const Expr a = m.input(0), b = m.input(1), remainder = a - a / b * b;
  return remainder + b * cast(not_equal(remainder, 0) & not_equal(remainder < 0, b < 0), a.dtype());
}

Rewrite power_by_squaring(const Match& m) {
  const Ints exponents = m.input(1).ints();
  if (exponents.size() != 1 || exponents[0] < 0) return {};
  Expr base = m.input(0), power;
  for (int64_t bits = exponents[0]; bits != 0; bits >>= 1, base = base * base) {
    if ((bits & 1) != 0) power = power ? power * base : base;
  }
  return as_result(m, power ? power : m.input(0) * 0 + 1);
}

/// Each step combines the first half of an axis with the second.
Rewrite reduce_by_halves(const Match& m) {
  const Op op = m.root().op == Op::Sum ? Op::Add : m.root().op == Op::ReduceProd ? Op::Mul : Op::Maximum;
  Expr x = m.input(0);
  for (const int64_t axis : axes_of(m)) {
    for (int64_t length = x.dim(axis).value(); length > 1; length -= length / 2) {
      const int64_t half = length / 2;
      const Expr pairs = apply(op, slice(x, axis, 0, half), slice(x, axis, length - half, length));
      x = length % 2 == 0 ? pairs : concat({pairs, slice(x, axis, half, half + 1)}, axis);
    }
    if (x.dim(axis) == 0) return {};
  }
  return as_result(m, x);
}

/// The bits of an int64 from `low` up to `high`, as a float32. From the top they keep the sign.
Expr bits_of(Expr x, int low, int high) {
  const auto lowest = [&](int count) { return count >= 64 ? x : apply(Op::FloorMod, x, std::ldexp(1.0, count)); };
  return cast(low == 0 ? lowest(high) : lowest(high) - lowest(low), DType::F32);
}

/// Along a dynamic dimension, each byte is summed in int32, which holds the sum of 2^23 of them.
Rewrite sum_by_bytes(const Match& m) {
  if (m.result().dtype() != DType::I64) return {};
  Expr total;
  for (int low = 0; low < 64; low += 8) {
    const Expr bytes = cast(bits_of(m.input(0), low, low + 8) * std::ldexp(1.0, -low), DType::I32);
    const Expr part = cast(reapplied(m, {bytes, m.input(1)})[0], DType::I64) * std::ldexp(1.0, low);
    total = total ? total + part : part;
  }
  return total;
}

/// Finds the largest top piece, and then among the elements that have it the largest next one.
Rewrite max_by_pieces(const Match& m) {
  if (m.result().dtype() != DType::I64) return {};
  Expr total, is_largest;
  for (int low = 44; low >= 0; low -= 22) {
    Expr piece = bits_of(m.input(0), low, low + 22);
    if (is_largest) piece = select(is_largest, piece, -1);
    const Expr largest = reduce(Op::ReduceMax, piece, axes_of(m));
    is_largest = equal(piece, largest);
    total = total ? total + cast(largest, DType::I64) : cast(largest, DType::I64);
  }
  return as_result(m, total);
}

Rewrite mean_by_sum(const Match& m) {
  const Expr x = cast(m.input(0), DType::I64);
  const Expr count = reshape(sizes_of(m.builder(), {gathered(x.shape(), axes_of(m)).elements()}, {x}), {});
  return as_result(m, cast(sum(x, axes_of(m)) / cast(count, DType::I64), m.result().dtype()));
}

Rewrite arg_max_by_comparing(const Match& m) {
  const Expr is_largest = equal(m.input(0), reduce(Op::ReduceMax, m.input(0), axes_of(m)));
  return reapplied(m, {cast(is_largest, DType::F32), m.input(1)});
}

Rewrite matmul_by_sum(const Match& m) {
  // As [..., rows, depth, 1] and [..., 1, depth, columns].
  const Attributes& flags = m.root().attributes;
  const Expr lhs = unsqueeze(transposed_if(flags[attr::adjoint_lhs], m.input(0)), {-1});
  const Expr rhs = unsqueeze(transposed_if(flags[attr::adjoint_rhs], m.input(1)), {-3});
  return as_result(m, sum(lhs * rhs, {-2}));
}

Rewrite fully_connected_by_matmul(const Match& m) {
  const Expr weights = m.input(1), bias = m.input(2);
  const Expr rows = reshape(m.input(0), {m.input(0).shape().elements() / weights.dim(1), weights.dim(1)});
  return as_result(m, affine(matmul(rows, weights, false, true), {}, bias ? reshape(bias, {weights.dim(0)}) : bias));
}

}  // namespace

Rules integer_decompositions(const Target& target) {
  const auto divide = [truncates = target.takes(Op::Div, DType::I32), floors = target.takes(Op::FloorDiv, DType::I32)](
                          const Match& m) { return divide_integers(m, truncates, floors); };
  const auto modulo = [truncates = target.takes(Op::Div, DType::I32)](const Match& m) {
    return truncates && m.result().dtype() == DType::I32 ? floor_mod_by_div(m) : Rewrite();
  };
  Rules rules{
      decomposition("abs_by_max", {Op::Abs},
                    [](const Match& m) -> Rewrite { return maximum(m.input(0), -m.input(0)); }),
      decomposition("neg_by_sub", {Op::Neg}, [](const Match& m) -> Rewrite { return 0 - m.input(0); }),
      decomposition("relu_by_max", {Op::Relu}, [](const Match& m) -> Rewrite { return maximum(m.input(0), 0); }),
      decomposition("relu6_by_clamp", {Op::Relu6},
                    [](const Match& m) -> Rewrite { return minimum(relu(m.input(0)), 6); }),
      decomposition("extreme_by_select", {Op::Maximum, Op::Minimum}, extreme_by_select),
      decomposition("select_by_arithmetic", {Op::Select, Op::SelectV2}, select_by_arithmetic),
      decomposition("broadcast_by_add", {Op::BroadcastTo}, broadcast_by_add),
      decomposition("divide_integers", {Op::Div, Op::FloorDiv}, divide),
      decomposition("floor_mod_by_div", {Op::FloorMod}, modulo),
      decomposition("power_by_squaring", {Op::Pow}, power_by_squaring),
      decomposition("reduce_by_halves", {Op::Sum, Op::ReduceProd, Op::ReduceMax}, reduce_by_halves),
      decomposition("sum_by_bytes", {Op::Sum}, sum_by_bytes),
      decomposition("max_by_pieces", {Op::ReduceMax}, max_by_pieces),
      decomposition("mean_by_sum", {Op::Mean}, mean_by_sum),
      decomposition("arg_max_by_comparing", {Op::ArgMax}, arg_max_by_comparing),
      decomposition("matmul_by_sum", {Op::BatchMatMul}, matmul_by_sum),
      decomposition("fully_connected_by_matmul", {Op::FullyConnected}, fully_connected_by_matmul),
  };
  // The formulas are for int32 and int64. Any other integer is widened first.
  for (Rule& rule : rules) {
    rule.rewrite = [formula = rule.rewrite](const Match& m) -> Rewrite {
      const DType dtype = data_of(m).dtype();
      if (m.root().is_quantized() || !is_integer(dtype) || dtype == DType::U64) return {};
      if (dtype == DType::I32 || dtype == DType::I64) return formula(m);
      const DType wide = dtype == DType::U32 ? DType::I64 : DType::I32;
      return cast(on_converted(m, m.root(), [&](Expr x) { return cast(x, wide); })[0], m.result().dtype());
    };
  }
  return rules;
}

}  // namespace circlet
