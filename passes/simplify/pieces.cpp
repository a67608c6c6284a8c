#include "passes/simplify/pieces.h"

#include "ir/ops/slicing.h"

namespace circlet {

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

}  // namespace circlet
