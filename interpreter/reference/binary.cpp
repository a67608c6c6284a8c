// Functions of two elements, which broadcast.
#include <cmath>

#include "interpreter/reference/kernels.h"
#include "interpreter/reference/numbers.h"
#include "interpreter/reference/strided.h"

namespace circlet::reference {
namespace {

/// Combines one run of a walk over the two operands, in which each either advances or repeats.
using CombineRun = void (*)(const Walk& walk, const void* first, const void* second, void* result);

template <class Formula, class T>
void combine_run(const Walk& walk, const void* first, const void* second, void* result) {
  const T *a = static_cast<const T*>(first) + walk.start(0), *b = static_cast<const T*>(second) + walk.start(1);
  auto* __restrict y = static_cast<std::invoke_result_t<Formula, T, T>*>(result);
  const int64_t length = walk.length(), a_stride = walk.stride(0), b_stride = walk.stride(1);
  // Only float32 repays loops that the compiler can vectorize.
  if (!std::is_same_v<T, float> || a_stride == 0) {
    for (int64_t i = 0; i < length; ++i) y[i] = Formula()(a[i * a_stride], b[i * b_stride]);
  } else if (b_stride == 0) {
    for (int64_t i = 0; i < length; ++i) y[i] = Formula()(a[i], *b);
  } else {
    for (int64_t i = 0; i < length; ++i) y[i] = Formula()(a[i], b[i]);
  }
}

struct Combiner {
  DType operands, result;
  CombineRun run;
};

Tensors combine_with(const KernelCall& call, const Combiner& combiner) {
  const Tensor a = call.operand(0).converted(combiner.operands), b = call.operand(1).converted(combiner.operands);
  const Tensor y = call.allocate(combiner.result, call.result_extents());
  const void *first = a.bytes().data(), *second = b.bytes().data();
  std::byte* next = y.bytes().data();
  Walk walk(y.extents(), {broadcast_strides(a.extents(), y.rank()), broadcast_strides(b.extents(), y.rank())});
  for (const int64_t run_bytes = walk.length() * byte_width(y.dtype()); walk; walk.next(), next += run_bytes) {
    combiner.run(walk, first, second, next);
  }
  return {y};
}

template <class Formula>
Tensors combine(const KernelCall& call, Formula) {
  return combine_with(call, on_numbers(call.operand(0).dtype(), []<class T>() {
                        return Combiner{dtype_of<T>(), dtype_of<std::invoke_result_t<Formula, T, T>>(),
                                        combine_run<Formula, T>};
                      }));
}

/// On integers it rounds towards zero.
constexpr auto quotient = []<class T>(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    if (b == 0) fail("an integer is divided by zero");
    if (std::is_signed_v<T> && b == static_cast<T>(-1)) return minus(T{0}, a);
  }
  return a / b;
};

template <class T>
T truncated_remainder(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return minus(a, times(quotient(a, b), b));
  } else {
    return std::fmod(a, b);
  }
}

/// Whether a division that left this remainder was rounded up.
template <class T>
bool was_rounded_up(T remainder, T divisor) {
  return remainder != 0 && is_negative(remainder) != is_negative(divisor);
}

constexpr auto floored_quotient = []<class T>(T a, T b) -> T {
  if constexpr (std::is_integral_v<T>) {
    return quotient(a, b) - was_rounded_up(truncated_remainder(a, b), b);
  } else {
    return std::floor(a / b);
  }
};

constexpr auto floored_remainder = []<class T>(T a, T b) {
  const T remainder = truncated_remainder(a, b);
  return was_rounded_up(remainder, b) ? remainder + b : remainder;
};

constexpr auto power = []<class T>(T base, T exponent) -> T {
  if constexpr (std::is_integral_v<T>) {
    // A negative power is one of the truncated reciprocal: -1, 0 or 1.
    auto bits = static_cast<uint64_t>(exponent);
    if (is_negative(exponent)) base = quotient(T{1}, base), bits = -bits;
    T result = 1;
    for (; bits != 0; bits >>= 1, base = times(base, base)) {
      if (bits & 1) result = times(result, base);
    }
    return result;
  } else {
    return exponent == 2 ? base * base : std::pow(base, exponent);
  }
};

}  // namespace

Tensors add(const KernelCall& call) { return combine(call, plus); }
Tensors sub(const KernelCall& call) { return combine(call, minus); }
Tensors mul(const KernelCall& call) { return combine(call, times); }
Tensors div(const KernelCall& call) { return combine(call, quotient); }
Tensors floor_div(const KernelCall& call) { return combine(call, floored_quotient); }
Tensors floor_mod(const KernelCall& call) { return combine(call, floored_remainder); }
Tensors maximum(const KernelCall& call) { return combine(call, larger); }
Tensors minimum(const KernelCall& call) { return combine(call, smaller); }
Tensors pow(const KernelCall& call) { return combine(call, power); }

Tensors prelu(const KernelCall& call) {
  return combine(call, [](auto x, auto alpha) { return is_negative(x) ? times(alpha, x) : x; });
}

Tensors squared_difference(const KernelCall& call) {
  return combine(call, [](auto a, auto b) { return times(minus(a, b), minus(a, b)); });
}

Tensors equal(const KernelCall& call) { return combine(call, std::equal_to<>()); }
Tensors not_equal(const KernelCall& call) { return combine(call, std::not_equal_to<>()); }
Tensors less(const KernelCall& call) { return combine(call, std::less<>()); }
Tensors less_equal(const KernelCall& call) { return combine(call, std::less_equal<>()); }
Tensors greater(const KernelCall& call) { return combine(call, std::greater<>()); }
Tensors greater_equal(const KernelCall& call) { return combine(call, std::greater_equal<>()); }

}  // namespace circlet::reference
