#include "interpreter/execute.h"

#include "interpreter/evaluate.h"
#include "interpreter/reference/kernels.h"
#include "ir/graph.h"

namespace circlet {
namespace {

Op operator_for(Activation activation) {
  switch (activation) {
    case Activation::Relu: return Op::Relu;
    case Activation::ReluN1To1: return Op::ReluN1To1;
    case Activation::Relu6: return Op::Relu6;
    case Activation::Tanh: return Op::Tanh;
    default: fail<Unsupported>("the fused activation {} is not supported", static_cast<int>(activation));
  }
}

}  // namespace

Tensors execute(const Kernel& kernel, const KernelCall& call) {
  const auto is_empty = [](const Type& type) { return std::ranges::count(type.shape, Dim(0)) > 0; };
  Tensors results;
  if (std::ranges::all_of(call.results, is_empty)) {
    for (size_t i = 0; i < call.results.size(); ++i) results.push_back(call.make(i));
    return results;
  }
  results = kernel(call);
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].dtype() != call.results[i].dtype) results[i] = results[i].converted(call.results[i].dtype);
  }
  if (call[attr::activation] == Activation::None) return results;
  return infer_and_execute(reference::run, {operator_for(call[attr::activation]), {}, {}}, results, call.memory);
}

Tensors infer_and_execute(const Kernel& kernel, const OpView& declared, std::span<const Tensor> operands,
                          MemoryPool* memory) {
  std::vector<Value> values(operands.size());
  std::vector<const Value*> inputs(declared.inputs.begin(), declared.inputs.end());
  inputs.resize(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!operands[i]) continue;
    values[i] = {.type = operands[i].type(), .constant = operands[i]};
    if (inputs[i] && is_integer(operands[i].dtype())) values[i].type.quantization = inputs[i]->type.quantization;
    inputs[i] = &values[i];
  }
  const OpView view{declared.op, inputs, declared.attributes};
  const std::vector<Type> types = infer_types(view);
  return execute(kernel, {view, operands, types, memory});
}

Tensors evaluate(Op op, std::span<const Tensor> inputs, const Attributes& attributes) {
  return infer_and_execute(reference::run, {op, {}, attributes}, inputs);
}

}  // namespace circlet
