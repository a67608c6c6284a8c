#include "passes/simplify/pieces.h"
#include "passes/simplify/simplify.h"

namespace circlet {

/// ROPE(x) = x * cos + [-second half of x, first half of x] * sin.
Rule fuse_rope() {
  const Pattern x = m_any(), first = m_any(), second = m_any(), sines = m_any(), cosines = m_any();
  const Pattern turned = m_op(Op::Concatenation, {m_op(Op::Neg, {second}), first});
  return {"fuse_rope", x * cosines + turned * sines, [=](const Match& m) -> Rewrite {
            if (m[x].rank() != 4 || m[turned].shape() != m[x].shape() || m.result().shape() != m[x].shape()) return {};
            const int64_t width = m[x].dim(3).value();
            const auto is_half = [&](Expr half, int64_t begin) {
              const std::optional<Piece> piece = half.rank() == 4 ? as_piece(half.value(), 3) : std::nullopt;
              return piece && piece->source == m[x].value() && piece->begin == begin &&
                     2 * (piece->end - begin) == width;
            };
            if (m[x].dtype() != DType::F32 || !is_half(m[first], 0) || !is_half(m[second], width / 2)) return {};
            const Shape row{1, 1, 1, width};
            if (m[sines].shape().widened(4) != row || m[cosines].shape().widened(4) != row) {
              return decline("ROPE: ONE's runtimes would turn every position by the angles of the first");
            }
            return m.builder().add(Op::Rope, {m[x], reshape(m[sines], row), reshape(m[cosines], row)});
          }};
}

}  // namespace circlet
