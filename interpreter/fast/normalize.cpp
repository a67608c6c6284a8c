// Any normalization over trailing axes, fused with its scale and shift.
#include "interpreter/fast/kernels.h"
#include "interpreter/fast/simd.h"
#include "interpreter/reference/strided.h"
#include "ir/normalization.h"

namespace circlet::fast {
namespace {

/// The scale or shift at the rank of the input, repeated as needed to span whole rows.
Array<float> parameter_rows(const Call& call, size_t operand, float absent, int64_t outer_rank) {
  const Tensor& x = call.operand(0);
  const Tensor given = call.has(operand) ? call.operand(operand) : Tensor::filled(DType::F32, {}, absent);
  const Ints own = (call.has(operand) ? parameter_shape(call, operand) : Shape()).widened(x.rank()).extents();
  Ints spanning = x.extents();
  std::copy_n(own.begin(), outer_rank, spanning.begin());
  if (spanning == own) return Array<float>(given.reshaped(own));
  const Tensor rows = call.allocate(DType::F32, spanning);
  reference::copy_block(spanning, {given, reference::broadcast_strides(own, x.rank())}, {rows});
  return Array<float>(rows);
}

std::vector<NormTask> norm_tasks(const Normalization& norm, const Array<float>& x, const Array<float>& scale,
                                 const Array<float>& shift, const Array<float>& y) {
  constexpr int64_t elements_per_task = 1 << 16;
  const Ints outer(x.extents().begin(), x.extents().begin() + norm.axes[0]);
  const int64_t length = x.size() / product(outer), most_rows = elements_per_task / length + 1;
  const auto strides = [&](const Tensor& each) { return reference::broadcast_strides(each.extents(), x.rank()); };
  std::vector<NormTask> tasks;
  for (reference::Walk walk(outer, {strides(x), strides(scale), strides(shift)}); walk; walk.next()) {
    for (int64_t row = 0; row < walk.length(); row += most_rows) {
      tasks.push_back({.x = {&x[walk.at(0, row)], length},
                       .scale = {&scale[walk.at(1, row)], walk.step(1)},
                       .shift = {&shift[walk.at(2, row)], walk.step(2)},
                       .y = {&y[walk.at(0, row)], length},
                       .rows = std::min(most_rows, walk.length() - row),
                       .length = length,
                       .epsilon = norm.epsilon,
                       .centred = norm.centred});
    }
  }
  return tasks;
}

}  // namespace

std::optional<Prepared> normalize(const Node& node, ThreadPool& threads) {
  const Normalization norm = normalization_of(node.application());
  if (!norm.is_over_trailing_axes(node.output()->type.shape.rank()) || norm.epsilon_outside) return std::nullopt;
  return Prepared{[norm, &threads, loops = simd()](const Call& call) -> Tensors {
    const Array<float> scale = parameter_rows(call, 1, 1, norm.axes[0]),
                       shift = parameter_rows(call, 2, 0, norm.axes[0]);
    const Array<float> y = call.make<float>();
    const std::vector<NormTask> tasks = norm_tasks(norm, call.read<float>(0), scale, shift, y);
    threads.run(std::ssize(tasks), [&](int64_t i) { loops.normalize_rows(tasks[i]); });
    return {y};
  }};
}

}  // namespace circlet::fast
