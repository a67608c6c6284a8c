#include "passes/decoder/attention.h"

#include "passes/simplify/simplify.h"

namespace circlet {
namespace {

/// [batch, heads, rows, size] gets an axis behind the heads, is broadcast along it, and merges it with the heads.
struct RepeatedHeads {
  Pattern once = m_any(), widened = m_reshape(once), copies = m_op({Op::BroadcastTo, Op::Tile}, {widened}),
          merged = m_reshape(copies);

  bool fits(const Match& m) const {
    const Shape& all = m[copies].shape();
    return all.rank() == 5 && m[once].shape() == Shape{all[0], all[1], all[3], all[4]} &&
           m[widened].shape() == all.with({2}, 1) && m[merged].shape() == m[once].shape().with({1}, all[1] * all[2]);
  }
};

Rule share_heads() {
  const RepeatedHeads keys, values;
  return {"share_heads", m_op(Op::Attention, {m_any(), keys.merged, values.merged}), [=](const Match& m) -> Rewrite {
            if (!keys.fits(m) || !values.fits(m) || m[keys.once].dim(1) != m[values.once].dim(1)) return {};
            return m.builder().add(Op::Attention, {m.input(0), m[keys.once], m[values.once], m.input(3)},
                                   m.root().attributes);
          }};
}

}  // namespace

Rules attention_recognition_rules() { return {fuse_attention(), share_heads(), fuse_rope(true)}; }

Expr lowered_attention(const std::vector<Expr>& operands, const Attributes& attributes) {
  const Expr queries = operands[0], keys = operands[1], values = operands[2];
  const auto product = [&](Expr lhs, Expr rhs, bool adjoint) {
    if (rhs.rank() < 3 || rhs.dim(-3) == lhs.dim(-3)) return matmul(lhs, rhs, false, adjoint);
    const int64_t heads = lhs.rank() - 3;
    const Shape grouped =
        lhs.shape().with({heads}, rhs.dim(-3)).with({heads + 1}, lhs.dim(-3) / rhs.dim(-3) * lhs.dim(-2));
    const Expr result = matmul(reshape(lhs, grouped), rhs, false, adjoint);
    return reshape(result, lhs.shape().with({heads + 2}, result.dim(-1)), {lhs});
  };
  Expr scores = product(queries, keys, attributes[attr::adjoint_rhs]);
  if (attributes[attr::beta] != 1) scores = scores * attributes[attr::beta];
  if (operands.size() > 3 && operands[3]) scores = scores + operands[3];
  return product(softmax(scores), values, false);
}

Rule lower_attention() {
  return {"lower_attention", m_op(Op::Attention),
          [](const Match& m) -> Rewrite { return lowered_attention(m.inputs(), m.root().attributes); }};
}

/// The sign of the second half goes into the sines, which are a table.
Rule lower_rope(const PassContext& context) {
  const bool is_wanted = context.has_target() && context.target().wants("fuse_rope") && !context.options().quantize;
  return {"lower_rope", m_op(Op::Rope), [=](const Match& m) -> Rewrite {
            const Expr x = m.input(0), sines = m.input(1), cosines = m.input(2);
            const int64_t width = x.dim(3).value();
            if (is_wanted && sines.shape().elements() == width && cosines.shape().elements() == width) return {};
            std::vector<float> signs(width, 1);
            std::fill_n(signs.begin(), width / 2, -1);
            const Expr swapped = concat({slice(x, 3, width / 2, {}), slice(x, 3, 0, width / 2)}, 3);
            return x * cosines + swapped * (sines * m.builder().constant(Tensor::of({width}, signs)));
          }};
}

}  // namespace circlet
