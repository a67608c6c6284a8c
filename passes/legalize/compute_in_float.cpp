#include "ir/build/quantized.h"
#include "passes/legalize/patterns.h"
#include "passes/quantization/quantization.h"

namespace circlet {
namespace {

Expr dequantized_operand(Expr x) {
  if (!x || !x.type().quantization) return x;
  const bool is_bias = x.is_constant() && byte_width(x.dtype()) > 2;
  return is_bias ? dequantized_constant(x) : dequantized(x);
}

}  // namespace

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
