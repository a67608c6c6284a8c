#include "compare/metrics/verdict.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace circlet {

std::string to_string(Verdict verdict) {
  constexpr std::array names{"equal", "equal in float64", "ill-conditioned", "unstable", "different"};
  return names.at(static_cast<size_t>(verdict));
}

Verdict verdict_from(const Evidence& evidence) {
  // Summing in another order costs a few times the error. Cancellation costs hundreds of times.
  constexpr double far_beyond = 32;
  const auto& [tolerance, apart, rounding_a, rounding_b, noise] = evidence;
  if (apart > tolerance + noise) return Verdict::Different;
  if (rounding_b > tolerance + far_beyond * std::max(rounding_a, noise)) return Verdict::Unstable;
  return apart <= tolerance ? Verdict::Rounding : Verdict::IllConditioned;
}

std::string to_string(const Evidence& evidence) {
  return fmt::format(
      "apart by {:.2g} in float64 (tolerance {:.2g}, noise {:.2g}); float32 errs by {:.2g} in A, {:.2g} in B",
      evidence.apart, evidence.tolerance, evidence.noise, evidence.rounding_a, evidence.rounding_b);
}

}  // namespace circlet
