#include "interpreter/quantization.h"

#include <algorithm>
#include <cmath>

#include "interpreter/integer/fixed_point.h"
#include "interpreter/kernel_call.h"
#include "interpreter/reference/numbers.h"
#include "interpreter/reference/strided.h"
#include "ir/analysis/ranges.h"

namespace circlet {
namespace {

/// Calls `visit(first, last, scale, zero point)` for each run of elements that share their parameters.
template <class Visit>
void for_each_run(const Ints& extents, const Quantization& quantization, Visit visit) {
  const auto& [scales, zero_points, given_axis, block_size] = quantization;
  require(!scales.empty() && (zero_points.size() == 1 || zero_points.size() == scales.size()),
          "{} scales have {} zero points", scales.size(), zero_points.size());
  const auto run = [&](int64_t first, int64_t count, int64_t index) {
    visit(first, first + count, quantization.scales[index],
          quantization.zero_points[quantization.zero_points.size() == 1 ? 0 : index]);
  };
  if (!quantization.is_per_axis()) return run(0, product(extents), 0);
  const int64_t axis = resolve_axis(given_axis, std::ssize(extents));
  const auto [outer, length, inner] = reference::AroundAxis(extents, axis);
  const int64_t expected = block_size > 0 ? product(quantization.block_counts(extents)) : length;
  require(std::ssize(scales) == expected, "{} scales do not fit axis {} of {}", scales.size(), axis, extents);
  const int64_t run_length = block_size > 0 && inner == 1 ? block_size : 1;
  for (int64_t row = 0; row < outer; ++row) {
    for (int64_t i = 0; i < length; i += run_length) {
      const int64_t first = (row * length + i) * inner;
      if (block_size == 0) {
        run(first, inner, i);
        continue;
      }
      const int64_t block = row * (expected / outer / inner) + i / block_size;
      for (int64_t j = 0; j < inner; ++j) run(first + j, std::min(run_length, length - i), block * inner + j);
    }
  }
}

}  // namespace

Tensor dequantize(const Tensor& stored, const Quantization& quantization, DType real) {
  return reference::on_floats(real, [&]<class T>() -> Tensor {
    const Tensor result =
        is_float(stored.dtype()) ? Tensor::copy_of(stored.dtype(), stored.extents(), stored.bytes()) : stored;
    TypedTensor<T> y(result);
    for_each_run(y.extents(), quantization, [data = y.data()](int64_t first, int64_t last, T scale, int64_t zero) {
      for (int64_t i = first; i < last; ++i) data[i] = scale * (data[i] - static_cast<T>(zero));
    });
    return y;
  });
}

Value dequantized_value(const Value& quantized) {
  Value real{.name = quantized.name, .type = {DType::F32, quantized.type.shape}};
  if (const std::optional<Constant>& stored = quantized.constant) {
    const auto make = [codes = *stored, parameters = quantized.type.quantization] {
      return dequantize(codes.load(), *parameters, DType::F32);
    };
    real.constant = Constant(DType::F32, stored->extents(), make, stored->steps() + 1);
  }
  return real;
}

Tensor quantize(const Tensor& real, const Quantization& quantization, DType stored) {
  const Interval limits = whole_numbers_of(stored);
  // A bias has more digits than a float.
  return reference::on_floats(byte_width(stored) > 2 ? DType::F64 : real.dtype(), [&]<class T>() {
    const TypedTensor<T> x(real), y(Tensor(dtype_of<T>(), real.extents()));
    for_each_run(x.extents(), quantization,
                 [&, from = x.data(), to = y.data()](int64_t first, int64_t last, T scale, int64_t zero) {
                   const auto offset = static_cast<T>(zero), low = static_cast<T>(limits.low),
                              high = static_cast<T>(limits.high);
                   if (scale == 0) scale = INFINITY;
                   for (int64_t i = first; i < last; ++i)
                     to[i] = std::clamp(integer::nearest(from[i] / scale) + offset, low, high);
                 });
    return y.converted(stored);
  });
}

}  // namespace circlet
