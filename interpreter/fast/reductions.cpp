// Operators that run along axes.
#include <cmath>

#include "interpreter/fast/kernels.h"
#include "interpreter/reference/strided.h"
#include "ir/analysis/constants.h"

namespace circlet::fast {

std::optional<Prepared> softmax(const Node& node, ThreadPool& threads) {
  if (node.attributes[attr::beta] != 1) return std::nullopt;
  return Prepared{[&threads, loops = simd()](const KernelCall& call) -> Tensors {
    const TypedTensor<float> x = call.read<float>(0), y = call.make<float>();
    const int64_t length = y.extents().back();
    threads.split(y.size() / length, length, [&](int64_t first, int64_t last) {
      loops.softmax_rows(&x[first * length], &y[first * length], last - first, length);
    });
    return {y};
  }};
}

/// REDUCE_MAX along the last axis.
std::optional<Prepared> row_maximum(const Node& node, ThreadPool& /*threads*/) {
  const Shape& shape = node.inputs[0]->type.shape;
  const std::optional<Ints> axes = constant_ints(*node.inputs[1]);
  if (!axes || shape.empty() || !shape.back().is_static() || shape.back() == 0 ||
      resolve_axes(*axes, shape.rank()) != Ints{shape.rank() - 1})
    return std::nullopt;
  return Prepared{[loops = simd(), length = shape.back().value()](const KernelCall& call) -> Tensors {
    const TypedTensor<float> x = call.read<float>(0), y = call.make<float>();
    for (int64_t row = 0; row < y.size(); ++row) {
      const Summary all = loops.summarize(&x[row * length], length);
      y[row] = std::isnan(all.low) ? all.low : all.high;
    }
    return {y};
  }};
}

/// MEAN and SUM, in float64 as the reference has them.
std::optional<Prepared> reduce(const Node&, ThreadPool&) {
  return Prepared{[loops = simd()](const KernelCall& call) -> Tensors {
    const TypedTensor<float> x = call.read<float>(0);
    const TypedTensor<double> y = call.make<double>();
    const Ints kept = Shape(x.extents()).with(call.operand(1).to_ints(), 1).extents();
    std::fill_n(y.data(), y.size(), 0);
    for (reference::Walk walk(x.extents(), {strides_of(x.extents()), reference::broadcast_strides(kept, x.rank())});
         walk; walk.next()) {
      if (walk.stride(1) == 0) {
        y[walk.start(1)] += loops.sum_row(&x[walk.start(0)], walk.length());
      } else {
        loops.add_row(&x[walk.start(0)], &y[walk.start(1)], walk.length());
      }
    }
    const int64_t count = call.op == Op::Mean ? x.size() / y.size() : 1;
    for (double& sum : y.as<double>()) sum /= static_cast<double>(count);
    return {y};
  }};
}

}  // namespace circlet::fast
