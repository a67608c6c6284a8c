#pragma once

#include <set>

#include "ir/model.h"

namespace circlet {

/// The graphs that a program calls, unlike the bodies of IF and WHILE.
std::set<size_t> entry_graphs(const Model& model);

/// The graph of the signature with that key, or the main graph for an empty key. Throws if there is none.
size_t graph_of_signature(const Model& model, const std::string& key);

}  // namespace circlet
