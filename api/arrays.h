#pragma once

// Between the public arrays, which go by name, and the interpreter's tensors, which go by position.

#include <vector>

#include "api/circlet.h"
#include "data/data_sets.h"
#include "ir/graph.h"

namespace circlet::api {

/// A file may give several the same name. All but the first then have "#" and their position added to it.
std::vector<Port> input_ports(const Graph& graph);
std::vector<Port> output_ports(const Graph& graph);

/// Throws unless there is one array for each port and no other.
std::vector<Tensor> tensors_for(const std::vector<Port>& ports, const Arrays& arrays);
Arrays arrays_for(const std::vector<Port>& ports, const std::vector<Tensor>& tensors);

/// Each sample is read as an .npz file of its arrays would be. `samples` must outlive the result.
SampleSource sample_source(const Samples& samples, const TextCallback& notify);

}  // namespace circlet::api
