#include "passes/fusion.h"

#include <cmath>

#include "passes/common_passes.h"
#include "passes/simplify/simplify.h"

namespace circlet {
namespace {

bool is_plain_float32(const Value& value) { return value.type.dtype == DType::F32 && !value.type.quantization; }

Rule fuse_swish() {
  const Pattern x = any().where(is_plain_float32);
  return {"fuse_swish", x * made_by(Op::Logistic, {x}).used_once(),
          [=](const Match& m) -> Rewrite { return apply(Op::Swish, m[x]); }};
}

Rule fuse_attention() {
  const Pattern queries = any().where(is_plain_float32), keys = any(), values = any(), factor = scalar(), mask = any();
  const Pattern scores = made_by(Op::BatchMatMul, {queries, keys}).used_once();
  const Pattern scaled = made_by({Op::Mul, Op::Div}, {scores, factor}).used_once();
  const Pattern unmasked = either(scaled, scores);
  const Pattern weights = made_by(Op::Softmax, {either((unmasked + mask).used_once(), unmasked)}).used_once();
  return {"fuse_attention", made_by(Op::BatchMatMul, {weights, values}), [=](const Match& m) -> Rewrite {
            const Attributes &first = m.node(scores).attributes, &second = m.root().attributes;
            if (first[attr::adjoint_lhs] || second[attr::adjoint_lhs] || second[attr::adjoint_rhs]) return {};
            if (m.node(weights).attributes[attr::beta] != 1 || m[weights].shape() != m[scores].shape()) return {};
            double beta = m[scaled] ? m[factor].scalar() : 1;
            if (m[scaled] && m.node(scaled).op == Op::Div) beta = 1 / beta;
            if (!std::isnormal(static_cast<float>(beta))) return {};
            return m.builder().add(Op::Attention, {m[queries], m[keys], m[values], m[mask]},
                                   {attr::adjoint_rhs(first[attr::adjoint_rhs]), attr::beta(static_cast<float>(beta))});
          }};
}

}  // namespace

void fuse_for_running(Model& model) {
  const CommonPasses common(NormPlan({.keep_norms = true}), ops_with(Trait::Activates));
  // The chain for NPUs is a NORM between TRANSPOSEs, whose scale and shift it meets once those are gone.
  run_stages({{common.split_activations},
              common.prepare,
              common.recognize,
              joined(common.lay_out, {common.fuse_norms}),
              {rewriting("fuse", joined(gelu_rules(), {fuse_swish(), fuse_attention()}))},
              {common.fuse_activations}},
             model);
}

}  // namespace circlet
