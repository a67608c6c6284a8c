#pragma once

// Circle marks a dynamic dimension as -1. The names of the inputs' symbolic dimensions, which also tell which of them
// are equal, go into a metadata entry: for each axis of each input of the main graph, the input's name and the
// dimension's, each ended by a zero byte.

#include <map>

#include "ir/model.h"

namespace circlet {

inline constexpr std::string_view dim_names_entry = "circlet.size_names";

/// A dimension whose name is a formula, such as "past + 2*length", as that formula. Any other stays as it is.
Dim as_formula(const Dim& dim);
/// The value of that formula. Empty if one of its parts has none.
std::optional<int64_t> formula_value(const Dim& dim, const std::map<std::string, int64_t>& parts);
std::vector<std::string> symbols_of(const Dim& dim);

/// Replaces the entry, or leaves none if no input has a symbolic dimension.
void update_dim_names(std::vector<Metadata>& metadata, const std::vector<const Value*>& inputs);
/// Names the dynamic dimensions of `inputs`. An entry that does not fit, as after another tool's edit, is ignored.
void restore_dim_names(std::string_view entry, std::vector<Value>& inputs);

}  // namespace circlet
