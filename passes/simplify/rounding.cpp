#include "passes/simplify/rounding.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/build/op_builders.h"

namespace circlet {

void require_continuous_readers(Expr result) {
  require<Unsupported>(!result.builder().discontinuities().follow(result.value()),
                       "it would round differently before a truncation or a comparison");
}

void require_moderate(double factor) {
  constexpr double limit = 0x1p32;
  require<Unsupported>(factor == 0 || (1 / limit <= std::abs(factor) && std::abs(factor) <= limit),
                       "a factor of {:g} could overflow or underflow", factor);
}

void require_moderate(Expr factors) { require_moderate(largest_magnitude(factors)); }

void require_no_cancellation(Expr a, Expr b) {
  // Activations are taken to be of order 1.
  constexpr double max_ratio = 256;
  require<Unsupported>(largest_magnitude(a / maximum(abs(a + b), 1)) <= max_ratio, "two large shifts would cancel");
}

double largest_magnitude(Expr constant) {
  const Tensor elements = constant.tensor().converted(DType::F32);
  float largest = 0;
  for (const float x : elements.as<const float>())
    largest = std::isnan(x) ? std::numeric_limits<float>::infinity() : std::max(largest, std::abs(x));
  return largest;
}

bool is_power_of_two(double factor) {
  int exponent = 0;
  return std::abs(std::frexp(factor, &exponent)) == 0.5;
}

}  // namespace circlet
