// Rules about slices of one tensor that are concatenated again.
#include "ir/ops/slicing.h"
#include "passes/simplify/simplify.h"

namespace circlet {
namespace {

/// source[..., begin:end, ...] along one axis.
struct Piece {
  const Value* source;
  int64_t begin, end;
};

/// `value` as a piece along `axis`, if a slice makes it that keeps the other axes whole.
std::optional<Piece> as_piece(const Value* value, int64_t axis) {
  const Node* node = value->producer;
  if (!node || (node->op != Op::Slice && node->op != Op::StridedSlice) || !is_unfused(*node)) return std::nullopt;
  const Shape& whole = node->inputs[0]->type.shape;
  const std::vector<AxisRange> ranges = slice_ranges(node->view());
  if (value->type.shape.rank() != whole.rank()) return std::nullopt;
  for (int64_t each = 0; each < whole.rank(); ++each) {
    const AxisRange& range = ranges[each];
    const bool fits = each == axis ? range.begin.is_static() && range.count.is_static() : range.count == whole[each];
    if (!fits || range.step != 1 || range.dropped) return std::nullopt;
  }
  return Piece{node->inputs[0], ranges[axis].begin.value(), (ranges[axis].begin + ranges[axis].count).value()};
}

}  // namespace

Rule join_adjacent_slices() {
  return {"join_adjacent_slices", m_op(Op::Concatenation), [](const Match& m) -> Rewrite {
            const int64_t axis = resolve_axis(m.root().attributes[attr::axis], m.result().rank());
            const std::vector<const Value*>& inputs = m.root().inputs;
            const auto piece_at = [&](size_t i) {
              return i < inputs.size() && inputs[i]->has_one_use() ? as_piece(inputs[i], axis) : std::nullopt;
            };
            std::vector<Expr> parts;
            for (size_t i = 0; i < inputs.size();) {
              const size_t first = i++;
              std::optional<Piece> run = piece_at(first);
              for (; run; ++i) {
                const std::optional<Piece> next = piece_at(i);
                if (!next || next->source != run->source || next->begin != run->end) break;
                run->end = next->end;
              }
              parts.push_back(run && i - first > 1 ? slice(m.builder()(run->source), axis, run->begin, run->end)
                                                   : m.input(first));
            }
            return parts.size() < inputs.size() ? concat(parts, axis) : Expr();
          }};
}

/// ROPE(x) = x * cos + [-second half of x, first half of x] * sin.
Rule fuse_rope(bool takes_any_angles) {
  const Pattern x = m_any(), first = m_any(), second = m_any(), sines = m_any(), cosines = m_any();
  const Pattern turned = m_op(Op::Concatenation, {m_op(Op::Neg, {second}), first});
  return {
      "fuse_rope", x * cosines + turned * sines, [=](const Match& m) -> Rewrite {
        if (m[x].rank() != 4 || m[turned].shape() != m[x].shape() || m.result().shape() != m[x].shape()) return {};
        const int64_t width = m[x].dim(3).value();
        const auto is_half = [&](Expr half, int64_t begin) {
          const std::optional<Piece> piece = half.rank() == 4 ? as_piece(half.value(), 3) : std::nullopt;
          return piece && piece->source == m[x].value() && piece->begin == begin && 2 * (piece->end - begin) == width;
        };
        if (m[x].dtype() != DType::F32 || !is_half(m[first], 0) || !is_half(m[second], width / 2)) return {};
        const auto is_table = [&](Expr angles) { return angles.rank() == 4 && angles.dim(3) == width; };
        if (takes_any_angles) {
          return is_table(m[sines]) && is_table(m[cosines]) ? m.builder().add(Op::Rope, {m[x], m[sines], m[cosines]})
                                                            : Expr();
        }
        const Shape row{1, 1, 1, width};
        if (m[sines].shape().widened(4) != row || m[cosines].shape().widened(4) != row) {
          return decline("ROPE: ONE's runtimes would turn every position by the angles of the first");
        }
        return m.builder().add(Op::Rope, {m[x], reshape(m[sines], row), reshape(m[cosines], row)});
      }};
}

}  // namespace circlet
