// What becomes of a quantized operator that the target lacks in its type.

#include "ir/build/quantized.h"
#include "passes/legalize/patterns.h"
#include "quantize/materialize.h"
#include "target/legality.h"

namespace circlet {
namespace {

Expr dequantized_operand(Expr x) {
  if (!x || !x.type().quantization) return x;
  const bool is_bias = x.is_constant() && byte_width(x.dtype()) > 2;
  return is_bias ? quantizer::dequantized_constant(x) : dequantized(x);
}

}  // namespace

Rule compute_in_other_sign(const Target& target) {
  return {"compute_in_other_sign", m_any_op(), [target](const Match& m) -> Rewrite {
            const Node& node = m.root();
            const auto flips = [](const Type& type) {
              return type.quantization && bit_width(type.dtype) == 8 && !type.quantization->is_per_axis();
            };
            if (!flips(m.result().type()) || weights_spec(node.op) || !info(node.op).infer || node.outputs.size() != 1)
              return {};
            quantizer::OperatorPlan plan(node);
            for (quantizer::Encoding& operand : plan.operands) {
              if (flips(operand.type)) operand.type = with_other_sign(operand.type);
            }
            plan.results = {with_other_sign(m.result().type())};
            const Expr result = quantizer::materialize(node, m.inputs(), plan, target)[0];
            return find_violation(target, *result.value()->producer) ? Expr() : quantized(result, m.result().type());
          }};
}

Rule compute_in_float() {
  return {"compute_in_float", m_any_op(), [](const Match& m) -> Rewrite {
            const Node& node = m.root();
            const bool converts = node.op == Op::Dequantize || node.op == Op::Cast || !info(node.op).infer;
            if (converts || !node.is_quantized()) return {};
            std::vector<Expr> operands = m.inputs();
            for (Expr& operand : operands) operand = dequantized_operand(operand);
            std::vector<Expr> results = m.builder().add_many(node.op, operands, node.attributes);
            for (size_t i = 0; i < results.size(); ++i) {
              if (const Type& type = node.outputs[i]->type; type.quantization) results[i] = quantized(results[i], type);
              if (results[i].dtype() != node.outputs[i]->type.dtype) return {};  // It has plain integer results.
            }
            return results;
          }};
}

}  // namespace circlet
