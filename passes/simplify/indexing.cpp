#include <algorithm>

#include "ir/ops/slicing.h"
#include "passes/simplify/simplify.h"

namespace circlet {
namespace {

/// These copy their input in order, so a result with just as many elements is the input in another shape.
Rule idle_copy_to_reshape() {
  const Pattern x = m_any();
  const std::vector<Op> copies{Op::Slice, Op::StridedSlice, Op::BroadcastTo, Op::Tile,
                               Op::Pad,   Op::PadV2,        Op::MirrorPad};
  return {"idle_copy_to_reshape", m_op(copies, {x}), [=](const Match& m) -> Rewrite {
            if (m[x].shape().elements() != m.result().shape().elements() || m[x].shape().elements() == 0) return {};
            const auto runs_backwards = [](const AxisRange& range) { return range.step < 0; };
            if (m.root().op == Op::StridedSlice && std::ranges::any_of(slice_ranges(m.root().view()), runs_backwards))
              return {};
            return reshape(m[x], m.result().shape());
          }};
}

Rule drop_empty_parts() {
  return {"drop_empty_parts", m_op(Op::Concatenation), [](const Match& m) -> Rewrite {
            const int64_t axis = m.root().attributes[attr::axis];
            std::vector<Expr> parts = m.inputs();
            const size_t dropped = std::erase_if(parts, [&](Expr part) { return part.dim(axis) == 0; });
            return parts.size() == 1 || (dropped > 0 && !parts.empty()) ? concat(parts, axis) : Expr();
          }};
}

Rule remove_idle_split() {
  return {"remove_idle_split", m_op({Op::Split, Op::SplitV}), [](const Match& m) -> Rewrite {
            return m.root().outputs.size() == 1 ? m.input(input_operand(m.root().op)) : Expr();
          }};
}

Rule pack_to_reshape() {
  return {"pack_to_reshape", m_op(Op::Pack), [](const Match& m) -> Rewrite {
            return m.root().inputs.size() == 1 ? reshape(m.input(0), m.result().shape()) : Expr();
          }};
}

/// Constant indices that count up in even steps are a slice, which NPUs run and gathers they do not.
Rule gather_to_slice() {
  const Pattern x = m_any(), indices = m_constant();
  return {"gather_to_slice", m_op(Op::Gather, {x, indices}), [=](const Match& m) -> Rewrite {
            const int64_t axis = m.root().attributes[attr::axis];
            const Ints at = m[indices].ints();
            const auto is_inside = [size = m[x].dim(axis).value()](int64_t index) {
              return 0 <= index && index < size;
            };
            if (at.empty() || !std::ranges::all_of(at, is_inside)) return {};
            const int64_t step = at.size() > 1 ? at[1] - at[0] : 1;
            const auto breaks_step = [&](int64_t a, int64_t b) { return b - a != step; };
            if (step <= 0 || std::ranges::adjacent_find(at, breaks_step) != at.end()) return {};
            return reshape(slice(m[x], axis, at.front(), at.back() + 1, step), m.result().shape());
          }};
}

/// With constant indices, the axes that they address are one axis with computed positions.
Rule gather_nd_to_gather() {
  const Pattern x = m_any(), indices = m_constant();
  return {"gather_nd_to_gather", m_op(Op::GatherNd, {x, indices}), [=](const Match& m) -> Rewrite {
            const int64_t depth = m[indices].dim(-1).value();
            const Ints sizes = m[x].shape().part(0, depth).extents(), strides = strides_of(sizes);
            const Ints at = m[indices].ints();
            if (at.empty()) return {};
            Ints positions(at.size() / depth);
            for (size_t i = 0; i < at.size(); ++i) {
              if (at[i] < 0 || at[i] >= sizes[i % depth]) return {};
              positions[i / depth] += at[i] * strides[i % depth];
            }
            const Expr rows =
                reshape(m[x], concatenated(Shape{Dim(product(sizes))}, m[x].shape().part(depth, m[x].rank())));
            return reshape(gather(rows, m.builder().ints(positions), 0), m.result().shape());
          }};
}

}  // namespace

Rules indexing_rules() {
  return {idle_copy_to_reshape(), drop_empty_parts(), remove_idle_split(),
          pack_to_reshape(),      gather_to_slice(),  gather_nd_to_gather()};
}

}  // namespace circlet
