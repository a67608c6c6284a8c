// Functions of one element.
#include <cmath>
#include <numbers>

#include "interpreter/reference/kernels.h"
#include "interpreter/reference/numbers.h"

namespace circlet::reference {
namespace {

template <class T, class Formula>
Tensors map_elements(const KernelCall& call, Formula formula) {
  const TypedTensor<T> x = call.read<T>(0), y = call.make<T>();
  std::transform(x.data(), x.data() + x.size(), y.data(), formula);
  return {y};
}

template <class Formula>
Tensors map_floats(const KernelCall& call, Formula formula) {
  return on_floats(call.operand(0).dtype(), [&]<class T>() { return map_elements<T>(call, formula); });
}

template <class Formula>
Tensors map_numbers(const KernelCall& call, Formula formula) {
  return on_numbers(call.operand(0).dtype(), [&]<class T>() { return map_elements<T>(call, formula); });
}

template <class Formula>
Tensors map_to_whole(const KernelCall& call, Formula formula) {
  return is_float(call.operand(0).dtype()) ? map_floats(call, formula) : Tensors{call.operand(0)};
}

Tensors clamp_to(const KernelCall& call, int low, int high) {
  return map_numbers(
      call, [=]<class T>(T x) { return std::clamp<T>(x, std::is_signed_v<T> ? low : std::max(low, 0), high); });
}

}  // namespace

Tensors cos(const KernelCall& call) {
  return map_floats(call, [](auto x) { return std::cos(x); });
}
Tensors erf(const KernelCall& call) {
  return map_floats(call, [](auto x) { return std::erf(x); });
}
Tensors exp(const KernelCall& call) {
  return map_floats(call, [](auto x) { return std::exp(x); });
}
Tensors log(const KernelCall& call) {
  return map_floats(call, [](auto x) { return std::log(x); });
}
Tensors rsqrt(const KernelCall& call) {
  return map_floats(call, [](auto x) { return 1 / std::sqrt(x); });
}
Tensors sin(const KernelCall& call) {
  return map_floats(call, [](auto x) { return std::sin(x); });
}
Tensors sqrt(const KernelCall& call) {
  return map_floats(call, [](auto x) { return std::sqrt(x); });
}
Tensors tanh(const KernelCall& call) {
  return map_floats(call, [](auto x) { return std::tanh(x); });
}

Tensors ceil(const KernelCall& call) {
  return map_to_whole(call, [](auto x) { return std::ceil(x); });
}
Tensors floor(const KernelCall& call) {
  return map_to_whole(call, [](auto x) { return std::floor(x); });
}
Tensors round(const KernelCall& call) {
  return map_to_whole(call, [](auto x) { return std::nearbyint(x); });
}

Tensors abs(const KernelCall& call) {
  return map_numbers(call, []<class T>(T x) { return x > 0 ? x : minus(T{0}, x); });
}
Tensors neg(const KernelCall& call) {
  return map_numbers(call, []<class T>(T x) { return times(x, static_cast<T>(-1)); });
}
Tensors sign(const KernelCall& call) {
  return map_numbers(call, [](auto x) { return (x > 0) - is_negative(x); });
}
Tensors square(const KernelCall& call) {
  return map_numbers(call, [](auto x) { return times(x, x); });
}

Tensors relu(const KernelCall& call) {
  return map_numbers(call, []<class T>(T x) { return larger(x, T{0}); });
}
Tensors relu_0_to_1(const KernelCall& call) { return clamp_to(call, 0, 1); }
Tensors relu6(const KernelCall& call) { return clamp_to(call, 0, 6); }
Tensors relu_n1_to_1(const KernelCall& call) { return clamp_to(call, -1, 1); }

Tensors elu(const KernelCall& call) {
  return map_floats(call, [](auto x) { return x < 0 ? std::expm1(x) : x; });
}
Tensors logistic(const KernelCall& call) {
  return map_floats(call, [](auto x) { return 1 / (1 + std::exp(-x)); });
}

Tensors swish(const KernelCall& call) {
  return map_floats(call, [](auto x) { return x / (1 + std::exp(-x)); });
}

Tensors leaky_relu(const KernelCall& call) {
  return map_floats(call, [alpha = call[attr::alpha]](auto x) { return x < 0 ? alpha * x : x; });
}

Tensors hard_swish(const KernelCall& call) {
  return map_floats(call, []<class T>(T x) { return x * (std::clamp<T>(x + 3, 0, 6) / 6); });
}

Tensors gelu(const KernelCall& call) {
  if (!call[attr::approximate]) {
    return map_floats(call, []<class T>(T x) { return x / 2 * std::erfc(-x / std::numbers::sqrt2_v<T>); });
  }
  return map_floats(call, []<class T>(T x) {
    constexpr T root_of_2_over_pi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi, cubic = 0.044715;
    // (1 + tanh(u)) / 2 = logistic(2 u), which does not cancel far below 0.
    return x / (1 + std::exp(-2 * root_of_2_over_pi * (x + cubic * x * x * x)));
  });
}

Tensors logical_not(const KernelCall& call) { return map_elements<bool>(call, std::logical_not<>()); }

Tensors convert(const KernelCall& call) { return {call.operand(0).converted(call.results[0].dtype)}; }

}  // namespace circlet::reference
