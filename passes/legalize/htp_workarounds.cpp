// Rewrites for what Qualcomm's HTP computes wrongly.
#include <cmath>

#include "interpreter/quantization.h"
#include "ir/build/quantized.h"
#include "passes/legalize/operands.h"
#include "passes/legalize/workarounds.h"

namespace circlet {
namespace {

/// MAXIMUM or MINIMUM of quantized x and a number.
Expr bounded(Op op, Expr x, double bound) {
  const Type& type = x.type();
  const Expr code = x.builder().constant(
      quantize(Tensor::filled(DType::F32, {}, bound), *type.quantization, type.dtype), type.quantization);
  return x.builder().add_declared({op, {x.value(), code.value()}}, {type})[0];
}

Rewrite clamp_by_extremes(const Match& m) {
  const Node& node = m.root();
  const bool is_fused = has(node.op, Trait::Activates);
  const Interval bounds = info(is_fused ? op_of(node.attributes[attr::activation]) : node.op).sensitive_to;
  const bool rectifies = bounds.low == 0;
  Node first{rectifies ? Op::Relu : Op::Quantize, node.inputs};
  if (is_fused)
    first = {node.op, node.inputs,
             node.attributes.with(attr::activation(rectifies ? Activation::Relu : Activation::None))};
  const Expr y = m.builder().add_declared(first, {m.result().type()})[0];
  return bounded(Op::Minimum, rectifies ? y : bounded(Op::Maximum, y, bounds.low), bounds.high);
}

/// x of 16 bits, with a scale of at least `least` and below twice that. It is a power of two times finer than before,
/// so the values that do not saturate stay exact.
Expr refined(Expr x, float least) {
  const float scale = scale_of(x.type());
  return quantized(x, {DType::I16, {}, shared({{std::ldexp(scale, -std::ilogb(scale / least))}, {0}})});
}

/// Beyond the ranges of the other operand and the result together, a term saturates the result anyway.
Rewrite refine_coarse_term(const Match& m) {
  std::vector<Expr> terms = m.inputs();
  const size_t coarser = scale_of(terms[0].type()) > scale_of(terms[1].type()) ? 0 : 1;
  terms[coarser] = refined(terms[coarser], scale_of(terms[1 - coarser].type()) + scale_of(m.result().type()));
  return reapplied(m, terms);
}

/// At a 128th of its scale, 16 bits still cover all that the result does.
Rewrite refine_before_narrowing(const Match& m) {
  return quantized(refined(m.input(0), scale_of(m.result().type()) / 128), m.result().type());
}

Rewrite normalize_in_two_batches(const Match& m) {
  const Attributes& attributes = m.root().attributes;
  std::vector<Expr> operands = m.inputs();
  const Expr x = operands[0];
  operands[0] =
      reshape(x, concatenated({2, 8}, x.shape().part(resolve_axis(attributes[attr::axis], x.rank()), x.rank())));
  return as_result(m, reapplied(m, operands, attributes.with(attr::axis(2)))[0]);
}

/// x in the type `like`. Unlike a QUANTIZE, the provider does not merge a MUL into the operator before it.
Expr times_one(Expr x, const Type& like) {
  const Expr one = x.builder().constant(Tensor::filled(x.dtype(), {}, 1), shared({{1}, {0}}));
  return x.builder().add_declared({Op::Mul, {x.value(), one.value()}}, {like})[0];
}

Rewrite coarsen_logarithm(const Match& m) {
  const Type coarse{DType::I16, m.result().shape(), shared({{0x1p-13F}, {0}})};
  return times_one(m.builder().add_declared({Op::Log, m.root().inputs}, {coarse})[0], m.result().type());
}

Rewrite separate_from_padding(const Match& m) {
  return reapplied(m, {times_one(m.input(0), m.input(0).type()), m.input(1)});
}

}  // namespace

std::vector<Workaround> htp_workarounds() {
  return {
      {"no_cast_to_bool", [](const Match& m) -> Rewrite { return not_equal(m.input(0), 0); }},
      {"no_wide_clamps", clamp_by_extremes},
      {"no_coarse_wide_terms", refine_coarse_term},
      {"no_narrowing_to_finer_scale", refine_before_narrowing},
      {"no_wide_norm_of_16_rows", normalize_in_two_batches},
      {"no_fine_wide_logarithms", coarsen_logarithm},
      {"no_mean_of_padding", separate_from_padding},
      {"bare_group_norms", apply_parameters_apart},
  };
}

}  // namespace circlet
