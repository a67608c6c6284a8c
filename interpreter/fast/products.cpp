// The operators that are matrix products.
#include "interpreter/batches.h"
#include "interpreter/fast/gemm.h"
#include "interpreter/fast/kernels.h"
#include "interpreter/sliding.h"

namespace circlet::fast {
namespace {

using Packing = std::function<PackedMatrices(const Tensor& operand, MemoryPool* memory)>;
using Multiplication = std::function<void(const Call& call, const PackedMatrices& rhs, const Array<float>& y)>;

/// Packs the second operand once if it is constant, and otherwise in each run.
Prepared with_packed_rhs(const Node& node, const Packing& pack, const Multiplication& multiply) {
  std::optional<PackedMatrices> weights;
  if (const std::optional<Constant>& constant = node.inputs[1]->constant) weights = pack(constant->load(), nullptr);
  const auto run = [=](const Call& call) -> Tensors {
    const Array<float> y = call.make<float>();
    multiply(call, weights ? *weights : pack(call.operand(1), call.memory), y);
    return {y};
  };
  return {run, weights ? Ints{1} : Ints{}};
}

/// Each slice along the first axis is the weights of one unit.
PackedMatrices pack_units(const Tensor& weights, MemoryPool* memory) {
  const Ints& extents = weights.extents();
  return {weights.reshaped({extents[0], product({extents.begin() + 1, extents.end()})}), true, memory};
}

/// Computes that many rows of units, with the bias of a FULLY_CONNECTED or a convolution.
void compute_units(const Call& call, const PackedMatrices& weights, const float* x, float* y, int64_t rows,
                   ThreadPool& threads) {
  const PackedMatrices::Product product{x, 0, y};
  weights.multiply({&product, 1}, rows, call.has(2) ? call.operand(2).as<float>().data() : nullptr, threads);
}

}  // namespace

std::optional<Prepared> fully_connected(const Node& node, ThreadPool& threads) {
  return with_packed_rhs(node, pack_units, [&threads](const Call& call, const auto& weights, const auto& y) {
    compute_units(call, weights, call.operand(0).as<float>().data(), y.data(), y.size() / y.extents().back(), threads);
  });
}

std::optional<Prepared> conv(const Node& node, ThreadPool& threads) {
  return with_packed_rhs(node, pack_units, [&threads](const Call& call, const auto& filter, const auto& y) {
    for_each_patch_matrix<float>(call, y.extents(), [&](const float* patches, int64_t first, int64_t rows) {
      compute_units(call, filter, patches, &y[first * y.extents()[3]], rows, threads);
    });
  });
}

std::optional<Prepared> batch_matmul(const Node& node, ThreadPool& threads) {
  const auto pack = [adjoint = node.attributes[attr::adjoint_rhs]](const Tensor& rhs, MemoryPool* memory) {
    return PackedMatrices(rhs, adjoint, memory);
  };
  return with_packed_rhs(node, pack, [&threads](const Call& call, const auto& rhs, const auto& y) {
    const Array<float> a(transposed_if(call[attr::adjoint_lhs], call, call.operand(0)));
    const int64_t rows = y.extents()[y.rank() - 2], columns = y.extents().back(), depth = a.extents().back();
    std::vector<PackedMatrices::Product> products;
    for (const Factors& each : factors_of(call, rhs.extents())) {
      products.push_back({a.data() + each.lhs * rows * depth, each.rhs, y.data() + each.result * rows * columns});
    }
    rhs.multiply(products, rows, nullptr, threads);
  });
}

}  // namespace circlet::fast
