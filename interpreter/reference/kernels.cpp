#include "interpreter/reference/kernels.h"

#include "interpreter/execute.h"

namespace circlet::reference {
namespace {

Tensors run_without_activation(const Call& call) {
  // With no default, the compiler points out an operator that lacks a kernel.
  switch (call.op) {  // NOLINTBEGIN(bugprone-branch-clone)
#define CIRCLET_KERNEL(enumerator, kernel) \
  case Op::enumerator: return kernel(call);
#include "interpreter/reference/kernels.def"
#undef CIRCLET_KERNEL
    // These need more than their operands, and the interpreter sees to them.
    case Op::Quantize:
    case Op::If:
    case Op::While:
    case Op::Opaque: break;
  }  // NOLINTEND(bugprone-branch-clone)
  fail<Unsupported>("{} has no kernel", call.op);
}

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

Tensors run(const Call& call) {
  const Activation activation = call[attr::activation];
  if (activation == Activation::None) return run_without_activation(call);
  return infer_and_execute(run, operator_for(activation), execute(run_without_activation, call), {}, call.memory);
}

}  // namespace circlet::reference
