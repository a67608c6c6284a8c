#pragma once

// The rewrites that bring a node within the target's limits, or replace an operator that it leaves to the CPU.

#include "passes/legalize/operands.h"
#include "passes/legalize/patterns.h"

namespace circlet {

/// What a rewrite has to keep to.
struct Allowance {
  const Target& target;
  /// The largest value of the measure that the node exceeds.
  int64_t max;

  bool runs_on_npu(Op op) const { return target.row(op) && std::ranges::count(target.cpu_operators, op) == 0; }
  /// Few dimensions that the target takes, with as many elements as `shape`.
  Shape dimensions_for(const Shape& shape) const;
};

/// Stands among the measures for an operator that is left to the CPU in any form.
inline constexpr std::string_view whole_operator = "operator";
/// No operator is cut into more pieces than this.
inline constexpr int64_t max_pieces = 512;

struct LimitRewrite {
  const char* name;
  std::vector<Op> ops;
  /// It is tried on a node that exceeds one of these, and is kept if that gets better.
  std::vector<std::string_view> measures;
  Rewrite (*rewrite)(const Match&, const Allowance&);
};

std::vector<LimitRewrite> image_limit_rewrites();
std::vector<LimitRewrite> movement_limit_rewrites();
std::vector<LimitRewrite> reduction_limit_rewrites();

/// A GATHER of known positions, or else its slices side by side. Throws Unsupported if the NPU can run neither.
Expr picked(Expr x, const Ints& positions, int64_t axis, const Allowance& allowance);

}  // namespace circlet
