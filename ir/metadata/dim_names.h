#pragma once

// Circle marks an open size as -1. The names of the inputs' sizes, which also tell which of them are equal, go into
// a metadata entry: for each axis of each input of the main graph, the input's name and the size's, ended by zero
// bytes.

#include "ir/model.h"

namespace circlet {

inline constexpr std::string_view dim_names_entry = "circlet.size_names";

/// Whether a size is open and has a name from the model, and not one that `Dim::unknown` made up.
bool is_named(const Dim& size);

/// Replaces the entry, or leaves none if no input has a named size.
void update_dim_names(std::vector<Metadata>& metadata, const std::vector<const Value*>& inputs);
/// Names the open sizes of `inputs`. An entry that does not fit them, as after another tool's edit, changes nothing.
void restore_dim_names(std::string_view entry, std::vector<Value>& inputs);

}  // namespace circlet
