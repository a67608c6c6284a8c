#pragma once

// ONE's JSON file of the types of single layers, such as
//   {"layers": [{"names": ["conv1"], "dtype": "int16", "granularity": "channel"}]}

#include <string>

#include "quantize/precision/plan.h"
#include "support/host.h"

namespace circlet::quantizer {

/// A layer is named by its result. Throws, naming the file, for a mistake or a name that the graph lacks.
PrecisionPlan read_layer_config(const std::string& path, const Graph& graph, const Host& host);

/// The file that pins each of `nodes` to its type in the plan.
std::string layer_config_text(const std::vector<const Node*>& nodes, const PrecisionPlan& plan);

}  // namespace circlet::quantizer
