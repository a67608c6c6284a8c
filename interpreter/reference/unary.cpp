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

Tensors float_function(const KernelCall& call) {
  switch (call.op) {
    case Op::Cos: return map_floats(call, [](auto x) { return std::cos(x); });
    case Op::Elu: return map_floats(call, [](auto x) { return x < 0 ? std::expm1(x) : x; });
    case Op::Erf: return map_floats(call, [](auto x) { return std::erf(x); });
    case Op::Exp: return map_floats(call, [](auto x) { return std::exp(x); });
    case Op::HardSwish: return map_floats(call, []<class T>(T x) { return x * (std::clamp<T>(x + 3, 0, 6) / 6); });
    case Op::LeakyRelu: return map_floats(call, [alpha = call[attr::alpha]](auto x) { return x < 0 ? alpha * x : x; });
    case Op::Log: return map_floats(call, [](auto x) { return std::log(x); });
    case Op::Logistic: return map_floats(call, [](auto x) { return 1 / (1 + std::exp(-x)); });
    case Op::Rsqrt: return map_floats(call, [](auto x) { return 1 / std::sqrt(x); });
    case Op::Sin: return map_floats(call, [](auto x) { return std::sin(x); });
    case Op::Sqrt: return map_floats(call, [](auto x) { return std::sqrt(x); });
    case Op::Swish: return map_floats(call, [](auto x) { return x / (1 + std::exp(-x)); });
    case Op::Tanh: return map_floats(call, [](auto x) { return std::tanh(x); });
    default: fail<InternalError>("{} is no function of floats", call.op);
  }
}

Tensors number_function(const KernelCall& call) {
  switch (call.op) {
    case Op::Abs: return map_numbers(call, []<class T>(T x) { return x > 0 ? x : minus(T{0}, x); });
    case Op::Ceil: return map_to_whole(call, [](auto x) { return std::ceil(x); });
    case Op::Floor: return map_to_whole(call, [](auto x) { return std::floor(x); });
    case Op::Neg: return map_numbers(call, []<class T>(T x) { return times(x, static_cast<T>(-1)); });
    case Op::Relu: return map_numbers(call, []<class T>(T x) { return larger(x, T{0}); });
    case Op::Relu0To1: return clamp_to(call, 0, 1);
    case Op::Relu6: return clamp_to(call, 0, 6);
    case Op::ReluN1To1: return clamp_to(call, -1, 1);
    case Op::Round: return map_to_whole(call, [](auto x) { return std::nearbyint(x); });
    case Op::Sign: return map_numbers(call, [](auto x) { return (x > 0) - is_negative(x); });
    case Op::Square: return map_numbers(call, [](auto x) { return times(x, x); });
    default: fail<InternalError>("{} is no function of numbers", call.op);
  }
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
