#pragma once

#include <optional>
#include <vector>

#include "ir/build/builder.h"

namespace circlet {

/// A fold may make the model larger by at most this much, so a broadcast of gigabytes stays an operator.
inline constexpr int64_t max_folded_growth = int64_t{16} << 20;

/// The results as constants, if they are known before the run, worth storing, and `budget` can pay for them.
/// Large ones are not computed yet: see Constant.
std::optional<std::vector<Constant>> fold(const OpView& view, const std::vector<Type>& results, Evaluator evaluator,
                                          FoldBudget& budget);

}  // namespace circlet
