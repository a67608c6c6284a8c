// Legalization patterns that change the type in which an operator runs, and no value.
#include <algorithm>
#include <cmath>

#include "ir/analysis/ranges.h"
#include "passes/legalize/operands.h"
#include "passes/legalize/patterns.h"

namespace circlet {
namespace {

/// The operators whose results are elements of their data operands, or zeros, picked without regard to their values.
std::vector<Op> moving_ops() {
  return concatenated(ops_with(Trait::MovesData),
                      {Op::Pad, Op::PadV2, Op::Fill, Op::Select, Op::SelectV2, Op::ResizeNearest});
}

bool fits(const Value& value, DType dtype) {
  const std::optional<Interval> range = range_of(value);
  return range && whole_numbers_of(dtype).holds(*range);
}

/// Whether `node`, whose data is of type `from`, gives the same results when it is computed in `to`.
bool is_exact_in(const Node& node, DType from, DType to) {
  if (is_float(from)) return to == DType::F32 && byte_width(from) < byte_width(to);
  // What overflows in a wider integer wraps alike when it is narrowed again.
  if (is_integer(to) && whole_numbers_of(to).holds(whole_numbers_of(from))) return true;
  if (is_float(to) && (node.op == Op::Div || node.op == Op::FloorDiv || node.op == Op::Mean)) return false;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] && is_data_operand(node.op, i) && !fits(*node.inputs[i], to)) return false;
  }
  if (node.op == Op::ArgMax || node.op == Op::ArgMin || node.op == Op::Shape) return true;
  // A range that is the whole type may hide an overflow, after which a float would not wrap.
  const bool only_picks = std::ranges::count(moving_ops(), node.op) > 0 || node.output()->type.dtype == DType::Bool ||
                          node.op == Op::Maximum || node.op == Op::Minimum || node.op == Op::MaxPool2D;
  const std::optional<Interval> range = range_of(*node.output());
  return only_picks || (fits(*node.output(), to) && range && !range->holds(whole_numbers_of(from)));
}

/// The quotient and the remainder of an int32 by 2^16 are exact in float32.
Expr moved_in_halves(const Match& m) {
  constexpr double unit = 1 << 16;
  const auto moved = [&](Expr (*half)(Expr)) {
    return cast(on_converted(m, m.root(), [&](Expr x) { return cast(half(x), DType::F32); })[0], DType::I32);
  };
  const Expr high = moved([](Expr x) { return x / unit; });
  return high * unit + moved([](Expr x) { return x - x / unit * unit; });
}

}  // namespace

Rule compute_in_other_type(const Target& target) {
  return {"compute_in_other_type", m_op(std::vector<Op>()), [target](const Match& m) -> Rewrite {
            const Node& node = m.root();
            if (node.op == Op::Cast || node.is_quantized() || !info(node.op).infer) return {};
            const DType from = data_of(m).dtype();
            for (const DType to : {DType::I32, DType::I64, DType::F32}) {
              if (to == from || !target.takes(node.op, to) || !is_exact_in(node, from, to)) continue;
              std::vector<Expr> results = on_converted(m, node, [&](Expr x) { return cast(x, to); });
              for (size_t i = 0; i < results.size(); ++i) results[i] = cast(results[i], node.outputs[i]->type.dtype);
              return results;
            }
            return {};
          }};
}

Rule cast_before_moving(const Target& target) {
  const Pattern moved = m_op(moving_ops()).used_once();
  return {"cast_before_moving", m_op(Op::Cast, {moved}), [=](const Match& m) -> Rewrite {
            const Node& mover = m.node(moved);
            const DType from = m[moved].dtype(), to = m.result().dtype();
            if (mover.outputs.size() != 1 || target.takes(mover.op, from) || !target.takes(mover.op, to)) return {};
            // Legalization would put the RESHAPE back before a CAST of too high a rank.
            if (mover.op == Op::Reshape && mover.inputs[0]->type.shape.rank() > target.max_rank_of(Op::Cast)) return {};
            return on_converted(m, mover, [&](Expr x) { return cast(x, to); });
          }};
}

Rule remove_lossless_cast() {
  const Pattern x = m_any(), between = m_op(Op::Cast, {x});
  return {"remove_lossless_cast", m_op(Op::Cast, {between}), [=](const Match& m) -> Rewrite {
            const DType to = m.result().dtype();
            if (!fits(*m[x].value(), m[between].dtype())) return {};
            // Out of range, a float saturates where an integer wraps.
            const bool is_alike = is_float(m[x].dtype()) == is_float(m[between].dtype()) || !is_integer(to);
            return is_alike || fits(*m[x].value(), to) ? cast(m[x], to) : Expr();
          }};
}

Rule wrap_by_arithmetic() {
  const Pattern x = m_any(), narrow = m_op(Op::Cast, {x});
  return {"wrap_by_arithmetic", m_op(Op::Cast, {narrow}), [=](const Match& m) -> Rewrite {
            const DType via = m[narrow].dtype(), to = m.result().dtype();
            if (!is_integer(via) || byte_width(via) == 8 || via == DType::I32) return {};
            const auto [low, high] = whole_numbers_of(via);
            if (is_float(m[x].dtype())) {
              const Expr whole = cast(minimum(high, maximum(low, cast(m[x], DType::F32))), DType::I64);
              return m[x].dtype() == DType::F64 ? Expr() : cast(via == DType::U32 ? minimum(whole, high) : whole, to);
            }
            const Expr wide = cast(m[x], DType::I64);
            if (low == 0) return cast(apply(Op::FloorMod, wide, high + 1), to);
            return cast(apply(Op::FloorMod, wide - low, high - low + 1) + low, to);
          }};
}

/// Cut at every 22nd bit, an integer is a sum of two or three numbers that float32 holds exactly.
Rule move_in_pieces(const Target& target) {
  return {"move_in_pieces", m_op(moving_ops()),
          [has_int64 = target.takes(Op::Cast, DType::I64)](const Match& m) -> Rewrite {
            const DType dtype = data_of(m).dtype();
            if (m.root().is_quantized() || m.root().outputs.size() != 1) return {};
            if (dtype != DType::I32 && dtype != DType::I64) return {};
            if (!has_int64) return dtype == DType::I32 ? moved_in_halves(m) : Expr();
            const int pieces = dtype == DType::I32 ? 2 : 3;
            Expr total;
            for (int piece = 0; piece < pieces; ++piece) {
              const auto cut = [&](Expr x) {
                x = cast(x, DType::I64);
                const auto lowest = [&](int count) { return apply(Op::FloorMod, x, std::ldexp(1.0, 22 * count)); };
                const Expr up_to_here = piece + 1 == pieces ? x : lowest(piece + 1);
                return cast(piece == 0 ? up_to_here : up_to_here - lowest(piece), DType::F32);
              };
              const Expr moved = cast(on_converted(m, m.root(), cut)[0], DType::I64);
              total = total ? total + moved : moved;
            }
            return cast(total, dtype);
          }};
}

}  // namespace circlet
