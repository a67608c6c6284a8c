// Layers and BATCH_MATMUL. Their sums are whole numbers far below 2^53, so the float64 kernels compute them exactly.
#include "interpreter/evaluate.h"
#include "interpreter/integer/kernels.h"
#include "interpreter/quantization.h"

namespace circlet::integer {
namespace {

Rescaling::Method method_of(const Node& node) {
  if (node.op == Op::FullyConnected) return Rescaling::Method::Real;
  const Value* bias = weights_spec(node.op) ? node.input(bias_operand(node.op)) : nullptr;
  const bool is_wide = data_of(node).type.dtype == DType::I16 && !(bias && bias->type.dtype == DType::I32);
  return is_wide ? Rescaling::Method::WideFixedPoint : Rescaling::Method::FixedPoint;
}

}  // namespace

Tensor without_zero_points(const Tensor& codes, const Type& type, DType real) {
  Quantization unit = *type.quantization;
  std::ranges::fill(unit.scales, 1.0F);
  return dequantize(codes, unit, real);
}

Rescaling::Rescaling(const Node& node) : method(method_of(node)), saturate(saturation_of(node)) {
  const Type& data = data_of(node).type;
  const bool multiplies_in_float32 = method != Method::Real && (data.dtype == DType::U8 || node.op == Op::BatchMatMul);
  for (const float scale : node.inputs[1]->type.quantization->scales) {
    const double product = multiplies_in_float32 ? double{scale_of(data) * scale} : double{scale_of(data)} * scale;
    multipliers.push_back(Multiplier::of(factors.emplace_back(product / scale_of(node.output()->type))));
  }
}

bool has_integer_weights(const Node& node) {
  if (!weights_spec(node.op)) return true;
  const Type& weights = node.inputs[1]->type;
  const Value* bias = node.input(bias_operand(node.op));
  if (!weights.quantization || weights.quantization->block_size > 0 || byte_width(weights.dtype) > 1) return false;
  if (weights.quantization->is_per_axis() && weights.quantization->axis != weights_spec(node.op)->output_axis)
    return false;
  return !bias ||
         (bias->type.quantization && bias->type.quantization->is_symmetric() && byte_width(bias->type.dtype) >= 4);
}

Kernel product(const Node& node) {
  if (!has_integer_weights(node)) return {};
  return [&node, rescale = Rescaling(node)](const KernelCall& call) -> Tensors {
    Tensors operands(call.operands.begin(), call.operands.end());
    for (size_t i = 0; i < operands.size(); ++i) {
      if (operands[i] && is_data_operand(node.op, i))
        operands[i] = without_zero_points(operands[i], node.inputs[i]->type, DType::F64);
    }
    const TypedTensor<int64_t> y(evaluate(node.op, operands, call.attributes)[0]);
    const int64_t channels = y.extents().back();
    for (int64_t i = 0; i < y.size(); ++i) y[i] = rescale(y[i], i % channels);
    return {y};
  };
}

}  // namespace circlet::integer
