#include "interpreter/quantization.h"

#include <cmath>

#include "interpreter/reference/numbers.h"
#include "interpreter/reference/strided.h"

namespace circlet {
namespace {

/// `formula(element, scale, zero point)` of each element, computed in the float type `real`.
template <class Formula>
Tensor map_with_scales(const Tensor& tensor, const Quantization& quantization, DType real, Formula formula) {
  const int64_t count = std::ssize(quantization.scales);
  Ints zero_points = quantization.zero_points;
  if (zero_points.size() <= 1) zero_points.resize(count, zero_points.empty() ? 0 : zero_points[0]);
  Ints channel_strides(tensor.rank(), 0);
  if (quantization.is_per_axis()) {
    const int64_t axis = resolve_axis(quantization.axis, tensor.rank());
    require(tensor.extents()[axis] == count, "{} scales do not fit axis {} of {}", count, axis, tensor.type());
    channel_strides[axis] = 1;
  }
  require(count > 0 && std::ssize(zero_points) == count, "{} scales have {} zero points", count, zero_points.size());
  return reference::on_floats(real, [&]<class T>() -> Tensor {
    const TypedTensor<T> x(tensor);
    TypedTensor<T> y(Tensor(dtype_of<T>(), tensor.extents()));
    reference::for_each_element(x.extents(), channel_strides, [&](int64_t i, int64_t channel) {
      y[i] = formula(x[i], static_cast<T>(quantization.scales[channel]), static_cast<T>(zero_points[channel]));
    });
    return y;
  });
}

}  // namespace

Tensor dequantize(const Tensor& stored, const Quantization& quantization, DType real) {
  return map_with_scales(stored, quantization, real, [](auto q, auto scale, auto zero) { return scale * (q - zero); });
}

Tensor quantize(const Tensor& real, const Quantization& quantization, DType stored) {
  const auto nearest = [](auto x, auto scale, auto zero) { return std::round(x / scale) + zero; };
  return map_with_scales(real, quantization, real.dtype(), nearest).converted(stored);
}

}  // namespace circlet
