// Kernels on quantized tensors. They give the same integers as LiteRT's reference kernels.
#pragma once

#include <optional>

#include "interpreter/execute.h"
#include "interpreter/integer/fixed_point.h"
#include "ir/ops/quantization_rules.h"

namespace circlet::integer {

/// Whether it has 8 or 16 bits and one scale.
bool is_activation_type(const Type& type);
/// Whether the node's data and result are of one such type, as all these kernels need.
bool suits(const Node& node);
/// Nothing if the node must be computed in real numbers instead. The kernel applies the fused activation.
std::optional<Kernel> kernel_for(const Node& node);

/// Each may give no function. The node must outlive it.
using Preparation = Kernel(const Node& node);
Preparation product, arithmetic, pad, pool, reduce, map, softmax;

Saturation saturation_of(const Node& node);
Addition addition_of(const Node& node);
Multiplication multiplication_of(const Node& node);

/// How the sums of a layer or a BATCH_MATMUL become its result. There is a factor for each channel, or one for all.
struct Rescaling {
  enum class Method : uint8_t { FixedPoint, WideFixedPoint, Real };

  explicit Rescaling(const Node& node);
  int32_t operator()(int64_t sum, size_t channel) const {
    if (factors.size() == 1) channel = 0;
    if (method == Method::Real) return saturate(nearest(static_cast<double>(sum) * factors[channel]));
    if (method == Method::WideFixedPoint) return saturate(multipliers[channel].of_wide(sum));
    return saturate(multipliers[channel](static_cast<int32_t>(sum)));
  }

  Method method;
  std::vector<double> factors;
  std::vector<Multiplier> multipliers;
  Saturation saturate;
};

Tensor without_zero_points(const Tensor& codes, const Type& type, DType real);

/// Whether `product` has a kernel for the types of the node's weights and bias.
bool has_integer_weights(const Node& node);

/// The result of a unary operator for each value of its operand's type, from the lowest on. Empty if it has no table.
std::vector<int32_t> table_of(const Node& node);

/// The 513 samples between which a function of 16 bits is interpolated.
class InterpolatedTable {
 public:
  /// Real is the type in which LiteRT samples the function.
  template <class Real>
  InterpolatedTable(Real input_scale, int32_t input_zero, Real output_scale, const std::function<Real(Real)>& function);
  int32_t operator()(int32_t x) const;

 private:
  std::vector<int32_t> samples_;
};

}  // namespace circlet::integer
