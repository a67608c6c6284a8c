#include "interpreter/step.h"

#include "interpreter/noise.h"
#include "interpreter/quantization.h"
#include "interpreter/reference/kernels.h"

namespace circlet {
namespace {

bool holds_quantized(const Value* value) { return value && value->type.quantization && is_integer(value->type.dtype); }

/// Whether the node must see the dequantized values of its quantized tensors, and not their stored integers.
bool needs_dequantizing(const Node& node) {
  if (!node.is_quantized() || node.op == Op::Cast) return false;
  if (!has(node.op, Trait::MovesData) || node.attributes[attr::activation] != Activation::None) return true;
  const Type& first = node.output()->type;
  const auto differs = [&](const Value* value) {
    return holds_quantized(value) && !same_quantization(value->type, first);
  };
  return std::ranges::any_of(node.inputs, differs) || std::ranges::any_of(node.outputs, differs);
}

std::optional<std::vector<Type>> settled_types(const Node& node) {
  // Integers that are known only at run time may be dimensions or bounds, which inference has to check.
  const auto is_settled = [&](const Value* value) {
    if (!value || value->constant) return true;
    return value->type.shape.is_static() && (!is_integer(value->type.dtype) || has(node.op, Trait::Elementwise));
  };
  if (!std::ranges::all_of(node.inputs, is_settled)) return std::nullopt;
  std::vector<Type> types = infer_types(node.view());
  if (!std::ranges::all_of(types, &Shape::is_static, &Type::shape)) return std::nullopt;
  return types;
}

}  // namespace

bool Runtime::fits(const Tensor& tensor, const Type& type) const {
  const auto agrees = [](int64_t extent, const Dim& dim) { return !dim.is_static() || dim.value() == extent; };
  return tensor && tensor.dtype() == held_as(type.dtype) && std::ranges::equal(tensor.extents(), type.shape, agrees);
}

Step::Step(const Node& node, Runtime& runtime)
    : node_(node),
      runtime_(runtime),
      attributes_(node.attributes),
      kernel_{reference::run},
      dequantizes_(needs_dequantizing(node)) {
  require<Unsupported>(node.op != Op::Opaque, "the interpreter has no kernel for this operator");
  if (node.op == Op::Cast || node.op == Op::Dequantize) {
    attributes_.set(attr::cast_type(runtime.held_as(attributes_[attr::cast_type])));
  }
  if (runtime.mode != Mode::Reference64 && !dequantizes_) settled_ = settled_types(node);
  if (runtime.mode == Mode::Fast && !node.is_quantized()) {
    kernel_ = fast::prepare(node, runtime.threads).value_or(kernel_);
  }
  if (has(node.op, Trait::Random)) kernel_.run = noise_kernel(attributes_);
  if (kernel_.activates) attributes_.set(attr::activation(Activation::None));
}

Tensors Step::run(Tensors operands) const {
  if (has(node_.op, Trait::Random)) return {run_kernel(operands)[0].converted(runtime_.held_as(DType::F32))};
  return dequantizes_ ? run_dequantized(std::move(operands)) : run_kernel(operands);
}

Tensors Step::run_kernel(const Tensors& operands) const {
  const OpView view{node_.op, node_.inputs, attributes_};
  if (!settled_) return infer_and_execute(kernel_.run, view, operands, &runtime_.memory);
  return execute(kernel_.run, {view, operands, *settled_, &runtime_.memory});
}

Tensors Step::run_dequantized(Tensors operands) const {
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!holds_quantized(node_.inputs[i])) continue;
    operands[i] = dequantize(operands[i], *node_.inputs[i]->type.quantization, runtime_.held_as(DType::F32));
  }
  Tensors results = node_.op == Op::Quantize ? operands : run_kernel(operands);
  for (size_t i = 0; i < results.size(); ++i) {
    const Type& type = node_.outputs[i]->type;
    if (holds_quantized(node_.outputs[i])) results[i] = quantize(results[i], *type.quantization, type.dtype);
  }
  return results;
}

}  // namespace circlet
