#pragma once

#include <cstdint>
#include <string>

namespace circlet {

/// How an output of the candidate (B) compares with that of the reference (A) on one input, from best to worst.
enum class Verdict : uint8_t {
  Equal,           ///< Within the tolerance in float32.
  Rounding,        ///< Within the tolerance in float64, and B rounds not much worse than A.
  Approximate,     ///< The same, but in their own arithmetic the two are visibly apart, as quantized models become.
  IllConditioned,  ///< Apart, but by no more than A moves by itself: the input tells nothing.
  Unstable,        ///< The same function, but B loses far more to rounding.
  Different,       ///< Another function.
};

inline bool is_mismatch(Verdict verdict) { return verdict >= Verdict::Unstable; }
std::string to_string(Verdict verdict);

/// Summing in another order costs a few times the rounding error. Cancellation costs hundreds of times.
inline constexpr double rounding_headroom = 32;

/// The distances (error_bound.h) that decide a disagreement in float32.
struct Evidence {
  double tolerance = 0;
  /// Between A and B, both in float64.
  double apart = 0;
  /// Of each model in float32 from itself in float64.
  double rounding_a = 0;
  double rounding_b = 0;
  /// How far A moves in float64 when its inputs move by one float32 ulp.
  double noise = 0;
  /// The elements of a discrete output that differ in float32 where A is stable (stability.h).
  int64_t stable_differences = 0;
};

Verdict verdict_from(const Evidence& evidence);
std::string to_string(const Evidence& evidence);

}  // namespace circlet
