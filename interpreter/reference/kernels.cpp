#include "interpreter/reference/kernels.h"

namespace circlet::reference {

Tensors run(const KernelCall& call) {
  // With no default, the compiler points out an operator that lacks a kernel.
  switch (call.op) {  // NOLINTBEGIN(bugprone-branch-clone)
#define CIRCLET_KERNEL(enumerator, kernel) \
  case Op::enumerator: return kernel(call);
#include "interpreter/reference/kernels.def"
#undef CIRCLET_KERNEL
    // These need more than their operands, and the interpreter sees to them.
    case Op::Quantize:
    case Op::RandomNormal:
    case Op::RandomUniform:
    case Op::If:
    case Op::While:
    case Op::Opaque: break;
  }  // NOLINTEND(bugprone-branch-clone)
  fail<Unsupported>("{} has no kernel", call.op);
}

}  // namespace circlet::reference
