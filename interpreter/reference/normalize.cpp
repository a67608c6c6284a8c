// Every operator with the trait Normalizes, computed in float64.
#include <cmath>

#include "interpreter/reference/kernels.h"
#include "interpreter/reference/strided.h"
#include "ir/ops/normalization.h"

namespace circlet::reference {

Tensors normalize(const KernelCall& call) {
  const Normalization norm = normalization_of(call);
  const TypedTensor<double> x = call.read<double>(0), y = call.make<double>();

  // With the channel axis cut into [groups, rest], the statistics are an array that broadcasts.
  Ints extents = x.extents(), statistics = Shape(extents).with(norm.axes, 1).extents();
  extents[norm.channel_axis] /= norm.groups;
  for (Ints* each : {&extents, &statistics}) each->insert(each->begin() + norm.channel_axis, norm.groups);
  const Ints strides = broadcast_strides(statistics, x.rank() + 1);
  const auto means_of = [&](auto term) {
    std::vector<double> means(product(statistics));
    for_each_element(extents, strides, [&](int64_t i, int64_t j) { means[j] += term(i, j); });
    for (double& mean : means) mean /= x.size() / std::ssize(means);  // NOLINT(bugprone-integer-division)
    return means;
  };

  const std::vector<double> centres = means_of([&](int64_t i, int64_t) { return norm.centred ? x[i] : 0; });
  std::vector<double> spreads =
      means_of([&](int64_t i, int64_t j) { return (x[i] - centres[j]) * (x[i] - centres[j]); });
  for (double& spread : spreads) {
    spread = norm.epsilon_outside ? std::sqrt(spread) + norm.epsilon : std::sqrt(spread + norm.epsilon);
  }
  for_each_element(extents, strides, [&](int64_t i, int64_t j) { y[i] = (x[i] - centres[j]) / spreads[j]; });

  const auto apply = [&](size_t operand, auto combine) {
    if (!call.has(operand)) return;
    const TypedTensor<double> parameter = call.read<double>(operand);
    for_each_element(y.extents(), broadcast_strides(parameter_shape(call, operand).extents(), y.rank()),
                     [&](int64_t i, int64_t j) { y[i] = combine(y[i], parameter[j]); });
  };
  apply(1, std::multiplies<>());
  apply(2, std::plus<>());
  return {y};
}

}  // namespace circlet::reference
