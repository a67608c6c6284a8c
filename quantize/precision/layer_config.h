#pragma once

// ONE's JSON file of the types of single layers, such as
//   {"layers": [{"names": ["conv1"], "dtype": "int16", "granularity": "channel"}]}

#include "quantize/precision/precisions.h"
#include "support/host.h"

namespace circlet::quantizer {

using Pins = std::map<const Node*, Precision>;

/// A layer is named by its result. Throws, naming the file, for a mistake or a name that the graph lacks.
Pins read_layer_config(const std::string& path, const Graph& graph, const Host& host);

/// The file that pins each operator to the type in which the target will take it.
std::string layer_config_text(const Graph& graph, const Precisions& precisions, const Target& target);

}  // namespace circlet::quantizer
