#pragma once

// When a rule may reassociate float arithmetic: the result stays within rounding, and nothing turns that into a step.
// Each function throws Unsupported where it may not, which makes the rule decline.

#include "ir/build/builder.h"

namespace circlet {

/// The last bit of `result` must not decide a truncation, a comparison or the like: see `Discontinuities`.
void require_continuous_readers(Expr result);

/// A factor far from 1 is there to overflow or to underflow, or would make its product do so.
/// Of a constant, the largest element counts: trained scales have dead channels. Zero is exact.
void require_moderate(double factor);
void require_moderate(Expr factors);

/// (x + a) + b rounds x to the precision of a, which x + (a + b) does not do. Both are constants.
void require_no_cancellation(Expr a, Expr b);

/// Of a constant, in float32. Infinite if an element is NaN.
double largest_magnitude(Expr constant);
bool is_power_of_two(double factor);

}  // namespace circlet
