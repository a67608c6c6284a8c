#include "compare/metrics/verdict.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace circlet {

std::string to_string(Verdict verdict) {
  constexpr std::array names{"equal", "equal in float64", "approximate", "ill-conditioned", "unstable", "different"};
  return names.at(static_cast<size_t>(verdict));
}

Verdict verdict_from(const Evidence& evidence) {
  const auto& [tolerance, apart, rounding_a, rounding_b, noise, stable_differences] = evidence;
  if (apart > tolerance + noise) return Verdict::Different;
  if (stable_differences > 0) return Verdict::Unstable;
  if (rounding_b > tolerance + rounding_headroom * std::max(rounding_a, noise)) return Verdict::Unstable;
  return apart <= tolerance ? Verdict::Rounding : Verdict::IllConditioned;
}

std::string to_string(const Evidence& evidence) {
  if (verdict_from(evidence) == Verdict::Unstable && evidence.stable_differences > 0) {
    return fmt::format("in float32, {} of its elements differ where A is stable", evidence.stable_differences);
  }
  return fmt::format(
      "apart by {:.2g} in float64 (tolerance {:.2g}, noise {:.2g}); float32 errs by {:.2g} in A, {:.2g} in B",
      evidence.apart, evidence.tolerance, evidence.noise, evidence.rounding_a, evidence.rounding_b);
}

}  // namespace circlet
