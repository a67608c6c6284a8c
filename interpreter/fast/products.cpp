// The operators that are matrix products.
#include "interpreter/batches.h"
#include "interpreter/fast/gemm.h"
#include "interpreter/fast/kernels.h"
#include "interpreter/fast/patches.h"
#include "interpreter/fast/shared_weights.h"
#include "ir/ops/window.h"

namespace circlet::fast {
namespace {

using Packing = std::function<PackedMatrices(const Tensor& operand, MemoryPool* memory)>;
using Multiplication =
    std::function<void(const KernelCall& call, const PackedMatrices& rhs, const TypedTensor<float>& y)>;

/// Packs the second operand once if it is constant, and otherwise in each run.
Prepared with_packed_rhs(const Node& node, const Packing& pack, const Multiplication& multiply) {
  std::shared_ptr<const PackedMatrices> weights;
  if (const std::optional<Constant>& constant = node.inputs[1]->constant) {
    const bool is_matrix = node.op == Op::BatchMatMul;
    const char* const form = !is_matrix ? "units" : node.attributes[attr::adjoint_rhs] ? "rows" : "columns";
    weights = shared_weights(*constant, form, [&] { return pack(constant->load(), nullptr); });
  }
  const auto run = [=](const KernelCall& call) -> Tensors {
    const TypedTensor<float> y = call.make<float>();
    if (weights) {
      multiply(call, *weights, y);
    } else {
      multiply(call, pack(call.operand(1), call.memory), y);
    }
    return {y};
  };
  return {run, weights ? Ints{1} : Ints{}};
}

/// A layer with a unit for each slice of its weights along the first axis. `with_patches(call, weights, y, use)` calls
/// `use` with the rows that the units read.
template <class WithPatches>
Prepared layer_of_units(const Node& node, ThreadPool& threads, WithPatches with_patches) {
  const auto pack = [&threads](const Tensor& weights, MemoryPool* memory) {
    const Ints& extents = weights.extents();
    return PackedMatrices(weights.reshaped({extents[0], product({extents.begin() + 1, extents.end()})}), true, memory,
                          threads);
  };
  const std::optional<Clamp> clamp = clamp_of(node);
  Prepared layer =
      with_packed_rhs(node, pack, [=, &threads](const KernelCall& call, const auto& weights, const auto& y) {
        const float* const bias = call.has(2) ? call.operand(2).as<float>().data() : nullptr;
        with_patches(call, weights, y, [&](const Patches& x) {
          const PackedMatrices::Product product{x, 0, y.data(), bias, clamp.value_or(Clamp())};
          weights.multiply({&product, 1}, threads);
        });
      });
  layer.activates = clamp.has_value();
  return layer;
}

bool has_patches(const Node& conv) { return ImagePatches::suit(conv) && !is_grouped_convolution(conv.view()); }

}  // namespace

std::optional<Prepared> fully_connected(const Node& node, ThreadPool& threads) {
  return layer_of_units(node, threads, [](const KernelCall& call, const auto& weights, const auto& y, const auto& use) {
    use(MatrixRows(y.size() / weights.columns(), weights.extents()[1]).at(call.operand(0).as<float>().data()));
  });
}

std::optional<Prepared> conv(const Node& node, ThreadPool& threads) {
  std::optional<Prepared> by_tiles = has_patches(node) ? winograd_conv(node, threads) : std::nullopt;
  return by_tiles ? std::move(by_tiles) : direct_conv(node, threads);
}

std::optional<Prepared> direct_conv(const Node& node, ThreadPool& threads) {
  if (!has_patches(node)) return std::nullopt;
  return layer_of_units(node, threads, [&threads](const KernelCall& call, const auto&, const auto&, const auto& use) {
    use(ImagePatches(call, call.operand(0), 0, threads).all());
  });
}

std::optional<Prepared> batch_matmul(const Node& node, ThreadPool& threads) {
  const auto pack = [adjoint = node.attributes[attr::adjoint_rhs], &threads](const Tensor& rhs, MemoryPool* memory) {
    return PackedMatrices(rhs, adjoint, memory, threads);
  };
  return with_packed_rhs(node, pack, [&threads](const KernelCall& call, const auto& rhs, const auto& y) {
    const TypedTensor<float> a(transposed_if(call[attr::adjoint_lhs], call, call.operand(0)));
    const int64_t rows = y.extents()[y.rank() - 2], depth = a.extents().back();
    const MatrixRows layout(rows, depth);
    std::vector<PackedMatrices::Product> products;
    for (const Factors& each : factors_of(call, rhs.extents())) {
      products.push_back({layout.at(&a[each.lhs * rows * depth]), each.rhs, &y[each.result * rows * rhs.columns()]});
    }
    rhs.multiply(products, threads);
  });
}

}  // namespace circlet::fast
