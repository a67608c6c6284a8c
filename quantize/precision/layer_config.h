#pragma once

// ONE's JSON file of the types of single layers, such as
//   {"layers": [{"names": ["conv1"], "dtype": "int16", "granularity": "channel"}]}

#include <optional>
#include <set>

#include "quantize/precision/precisions.h"
#include "support/host.h"

namespace circlet::quantizer {

/// Its "default_quantization_dtype", if that is a quantized type.
std::optional<DType> default_type_in(const std::string& path, const Host& host);

/// Sets the precisions that the file asks for in a graph that is quantized in `requested`, and returns the operators
/// whose types it has pinned. A layer is named by its result, or by a pattern with * and ?. Throws, naming the file,
/// for a mistake or a name that the graph lacks.
std::set<const Node*> apply_layer_config(const std::string& path, const Graph& graph, DType requested,
                                         const Target& target, Precisions& precisions, const Host& host);

/// The file that pins each operator to the type in which the target will take it.
std::string layer_config_text(const Graph& graph, const Precisions& precisions, const Target& target);

/// ONE refuses a name that the float file lacks, so this moves those out of "layers".
std::string layer_config_for_one(const std::string& text, const Graph& float_graph);

}  // namespace circlet::quantizer
