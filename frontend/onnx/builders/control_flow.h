#pragma once

// Branches and loops for lowerings. Their bodies are C++ functions that may use any Expr around them.

#include <functional>
#include <vector>

#include "frontend/onnx/call.h"

namespace circlet::from_onnx {

/// A loop of up to this many steps, known at compile time, is unrolled. Any other becomes WHILE.
inline constexpr int64_t max_unrolled_steps = 128;

using Branch = std::function<std::vector<Expr>()>;

/// The results of one of the branches: through IF, unless the condition is a constant.
std::vector<Expr> choose(Call& call, Expr condition, const Branch& if_true, const Branch& if_false);

struct LoopValues {
  /// What each step hands to the next.
  std::vector<Expr> state;
  /// What each step adds to the loop's result, along a new first axis.
  std::vector<Expr> rows = {};
  /// Whether another step follows. Empty for "yes".
  Expr goes_on = {};
};

/// `index` is an int32 scalar that counts the steps from 0.
using LoopBody = std::function<LoopValues(Expr index, const std::vector<Expr>& state)>;

/// Runs `body` at most `count` times (a dimension, as in dims.h). Returns the last state and the stacked rows.
LoopValues repeat(Call& call, Expr count, const LoopValues& start, const LoopBody& body);

}  // namespace circlet::from_onnx
