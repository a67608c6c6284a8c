#include "passes/targets/quantized.h"

#include "ir/quantized.h"
#include "passes/quantization/quantization.h"

namespace circlet {
namespace {

Expr real_numbers(Expr x) {
  if (!x || !x.type().quantization) return x;
  const bool is_bias = x.is_constant() && byte_width(x.dtype()) > 2;
  return is_bias ? real_constant(x) : dequantized(x);
}

bool quantizes_floats_to_int8(const Node& node) {
  return node.inputs[0]->type.dtype == DType::F32 && node.output()->type.dtype == DType::I8;
}

Rewrite quantize_through_uint8(const Match& m) {
  const Type& type = m.result().type();
  return quantized(quantized(m.input(0), with_other_sign(type)), type);
}

bool requantizes_oddly(const Node& node) {
  const DType from = node.inputs[0]->type.dtype, to = node.output()->type.dtype;
  return from != DType::F32 && (from == to || byte_width(from) != 1 || byte_width(to) != 1);
}

Rewrite requantize_through_floats(const Match& m) { return quantized(dequantized(m.input(0)), m.result().type()); }

bool reads_several_scales(const Node& node) {
  const auto& quantization = node.inputs[0]->type.quantization;
  return quantization && quantization->is_per_axis();
}

Rewrite store_as_floats(const Match& m) { return m.input(0).is_constant() ? real_constant(m.input(0)) : Expr(); }

}  // namespace

Rule compute_on_real_numbers() {
  return {"compute_on_real_numbers", any_node(), [](const Match& m) -> Rewrite {
            const Node& node = m.root();
            const bool converts = node.op == Op::Dequantize || node.op == Op::Cast || !info(node.op).infer;
            if (converts || !node.is_quantized()) return {};
            std::vector<Expr> operands = m.inputs();
            for (Expr& operand : operands) operand = real_numbers(operand);
            std::vector<Expr> results = m.builder().add_many(node.op, operands, node.attributes);
            for (size_t i = 0; i < results.size(); ++i) {
              if (const Type& type = node.outputs[i]->type; type.quantization) results[i] = quantized(results[i], type);
              if (results[i].dtype() != node.outputs[i]->type.dtype) return {};  // Plain integers are no real numbers.
            }
            return results;
          }};
}

std::vector<Trap> quantization_traps_of_onert() {
  return {
      {{Op::Quantize}, "it from floats to int8", quantizes_floats_to_int8, quantize_through_uint8},
      {{Op::Quantize}, "it between these integer types", requantizes_oddly, requantize_through_floats},
      {{Op::Dequantize}, "it with a scale for each channel", reads_several_scales, store_as_floats},
  };
}

}  // namespace circlet
