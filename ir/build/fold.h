#pragma once

#include <optional>
#include <vector>

#include "ir/build/builder.h"

namespace circlet {

/// The results as constants, if they are known before the run, worth storing, and the budgets can pay for them.
/// Large ones are not computed yet: see Constant.
std::optional<std::vector<Constant>> fold(const OpView& view, const std::vector<Type>& results, Evaluator evaluator,
                                          FoldBudget& budget, GrowthBudget* growth = nullptr);

}  // namespace circlet
