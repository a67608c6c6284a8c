#include "ir/work.h"

#include "ir/graph.h"

namespace circlet {
namespace {

double nominal_elements(const Shape& shape) { return static_cast<double>(nominal_bytes({DType::U8, shape})); }

/// How many terms go into each element of the result.
double terms_per_result(const Application& x) {
  const auto weights = [&](int64_t first, int64_t last) {
    return nominal_elements(x.inputs[1]->type.shape.part(first, last));
  };
  switch (x.op) {
    case Op::FullyConnected: return weights(1, 2);
    case Op::BatchMatMul: {
      const int64_t depth = x.inputs[1]->type.shape.rank() - (x.attributes[attr::adjoint_rhs] ? 1 : 2);
      return weights(depth, depth + 1);
    }
    case Op::Conv2D:
    case Op::TransposeConv: return weights(1, 4);
    case Op::DepthwiseConv2D: return weights(1, 3);
    case Op::AveragePool2D:
    case Op::MaxPool2D: return nominal_elements({x.attributes[attr::filter_height], x.attributes[attr::filter_width]});
    default: return 1;
  }
}

}  // namespace

double nominal_work(const Application& application, const std::vector<Type>& results) {
  double work = 0;
  for (const Type& result : results) work += nominal_elements(result.shape) * terms_per_result(application);
  if (has(application.op, Trait::MovesData)) return work;
  for (const Value* input : application.inputs) work += input ? nominal_elements(input->type.shape) : 0;
  return work;
}

}  // namespace circlet
