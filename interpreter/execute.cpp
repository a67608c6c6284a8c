#include "interpreter/execute.h"

#include "interpreter/evaluate.h"
#include "interpreter/reference/kernels.h"
#include "ir/graph.h"

namespace circlet {

Tensors execute(const Kernel& kernel, const Call& call) {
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
  return results;
}

Tensors infer_and_execute(const Kernel& kernel, Op op, std::span<const Tensor> operands, const Attributes& attributes,
                          MemoryPool* memory) {
  std::vector<Value> values(operands.size());
  std::vector<const Value*> inputs(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!operands[i]) continue;
    values[i] = {.type = operands[i].type(), .constant = operands[i]};
    inputs[i] = &values[i];
  }
  const Application application{op, inputs, attributes};
  const std::vector<Type> types = infer_types(application);
  return execute(kernel, {application, operands, types, memory});
}

Tensors evaluate(Op op, std::span<const Tensor> inputs, const Attributes& attributes) {
  return infer_and_execute(reference::run, op, inputs, attributes);
}

}  // namespace circlet
