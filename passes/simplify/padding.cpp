#include <algorithm>
#include <functional>
#include <limits>

#include "ir/analysis/constants.h"
#include "ir/ops/window.h"
#include "passes/layout/permutations.h"
#include "passes/simplify/simplify.h"

namespace circlet {
namespace {

/// Padding of `x` by a constant table.
Pattern padding_of(const Pattern& x, const Pattern& table) { return m_op({Op::Pad, Op::PadV2}, {x, table}); }

/// What a PAD or PADV2 pads with, if that is a constant.
std::optional<double> filler_of(const Node& pad) { return pad.op == Op::Pad ? 0 : constant_scalar(*pad.inputs[2]); }

Rule zero_filler_to_pad() {
  const Pattern x = m_any(), table = m_any();
  return {"zero_filler_to_pad", m_op(Op::PadV2, {x, table, m_splat(0)}),
          [=](const Match& m) -> Rewrite { return m.builder().add(Op::Pad, {m[x], m[table]}); }};
}

Rule compose_pads() {
  const Pattern x = m_any(), first = m_constant(), second = m_constant(), inner = padding_of(x, first).used_once();
  return {"compose_pads", padding_of(inner, second), [=](const Match& m) -> Rewrite {
            const std::optional<double> filler = filler_of(m.root());
            if (!filler || filler != filler_of(m.node(inner)) || (*filler != 0 && !is_float(m[x].dtype()))) return {};
            Ints pads = m[first].ints();
            std::ranges::transform(pads, m[second].ints(), pads.begin(), std::plus());
            return pad(m[x], pads, *filler);
          }};
}

/// Whether a RELU makes the elements of `value`.
bool is_rectified(const Value* value) {
  const Node* node = as_transposition(value).source->producer;
  return node && (node->op == Op::Relu || node->op == Op::Relu6);
}

/// SAME leaves the padding out of a window, which is what zeros do to a sum and the lowest number to a maximum.
Rule pad_to_same() {
  const Pattern x = m_any(), table = m_constant(), padded = padding_of(x, table);
  return {"pad_to_same", m_op({Op::Conv2D, Op::DepthwiseConv2D, Op::MaxPool2D}, {padded}),
          [=](const Match& m) -> Rewrite {
            const Node& node = m.root();
            const std::optional<double> filler = filler_of(m.node(padded));
            const double least = is_rectified(m[x].value()) ? 0 : std::numeric_limits<float>::lowest();
            const bool neutral = filler && (node.op == Op::MaxPool2D ? *filler <= least : *filler == 0);
            if (!neutral || node.attributes[attr::padding] != Padding::Valid) return {};
            const Ints pads = m[table].ints();
            const auto [down, across] = windows_of(node.view());
            if (gathered(pads, {0, 1, 6, 7}) != Ints(4, 0) || !down.is_same(m[x].dim(1), pads[2], pads[3]) ||
                !across.is_same(m[x].dim(2), pads[4], pads[5])) {
              return {};
            }
            std::vector<Expr> operands = m.inputs();
            operands[0] = m[x];
            return m.builder().add(node.op, operands, node.attributes.with(attr::padding(Padding::Same)));
          }};
}

/// Where each window also sees an element that is not negative, zeros pad as well as anything lower.
/// Unlike the lowest number, they leave the range of the tensor fit to be quantized.
Rule pad_pool_with_zeros() {
  const Pattern x = m_any().where([](const Value& value) { return is_rectified(&value); });
  const Pattern table = m_constant(), filler = m_scalar(), perm = m_constant();
  const Pattern padded = m_op(Op::PadV2, {x, table, filler}).used_once();
  return {"pad_pool_with_zeros", m_op(Op::MaxPool2D, {m_either(padded, m_transpose(padded, perm).used_once())}),
          [=](const Match& m) -> Rewrite {
            const Ints axes = m[perm] ? m[perm].ints() : iota(0, 4), pads = pads_before(m[table].ints(), inverse(axes));
            const auto [down, across] = windows_of(m.root().view());
            const bool sees_input = gathered(pads, {0, 1, 6, 7}) == Ints(4, 0) &&
                                    std::max(pads[2], pads[3]) < down.size &&
                                    std::max(pads[4], pads[5]) < across.size && m[x].shape().elements() != 0;
            if (!sees_input || m.root().attributes[attr::padding] != Padding::Valid || !(m[filler].scalar() <= 0))
              return {};
            return apply(Op::MaxPool2D, transpose(pad(m[x], m[table].ints()), axes), m.root().attributes);
          }};
}

}  // namespace

Ints pads_before(const Ints& pads, const Ints& perm) {
  Ints result;
  for (const int64_t axis : inverse(perm)) result.insert(result.end(), {pads[2 * axis], pads[2 * axis + 1]});
  return result;
}

Rules padding_rules() { return {zero_filler_to_pad(), compose_pads(), pad_to_same(), pad_pool_with_zeros()}; }

}  // namespace circlet
