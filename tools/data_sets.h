#pragma once

// Stored inputs and outputs, in each of the forms that docs/value-test.md lists.

#include <string>
#include <vector>

#include "interpreter/compare/compare.h"

namespace circlet {

/// The inputs for `graph` at `path`, and with `with_outputs` the outputs at `expected`, or else beside them.
/// Raw bytes take their types from the graph.
std::vector<DataSet> read_data_sets(const Graph& graph, const std::string& path, bool with_outputs,
                                    const std::string& expected = {});

/// As input_N.npy in a folder, which is made if need be. Earlier ones with higher numbers are removed.
void write_inputs(const std::vector<Tensor>& inputs, const std::string& folder);

}  // namespace circlet
