#include "interpreter/fast/kernels.h"

namespace circlet::fast {

std::optional<Prepared> prepare(const Node& node, ThreadPool& threads) {
  const auto is_float32 = [](const Value* value) { return !value || value->type.dtype == DType::F32; };
  if (!std::ranges::all_of(node.inputs, is_float32)) return std::nullopt;
  if (has(node.op, Trait::Normalizes)) return normalize(node, threads);
  switch (node.op) {
    case Op::FullyConnected: return fully_connected(node, threads);
    case Op::BatchMatMul: return batch_matmul(node, threads);
    case Op::Conv2D: return conv(node, threads);
    default: return std::nullopt;
  }
}

}  // namespace circlet::fast
