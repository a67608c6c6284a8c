#pragma once

// Stored inputs and outputs, in each of the forms that docs/value-test.md lists.

#include <string>
#include <vector>

#include "data/media/media.h"
#include "ir/graph.h"
#include "support/host.h"

namespace circlet {

/// Tensors in the order of a model's inputs and outputs.
struct DataSet {
  std::string name;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs = {};
};

/// The inputs for `graph` at `path`, and with `with_outputs` the outputs at `expected`, or else beside them.
/// Raw bytes take their types from the graph.
std::vector<DataSet> read_data_sets(const Graph& graph, const std::string& path, bool with_outputs,
                                    const std::string& expected = {}, const Host& host = {},
                                    const MediaFormat& media = {});

/// Gets each sample, and how many there are.
using SampleVisitor = std::function<void(DataSet sample, int64_t count)>;
/// Shows `visit` the inputs for `graph`, one sample at a time. Each call starts again at the first sample.
using SampleSource = std::function<void(const Graph& graph, const SampleVisitor& visit)>;
/// The inputs that `read_data_sets` finds at `path`.
SampleSource samples_at(const std::string& path, const Host& host = {}, const MediaFormat& media = {});

/// As input_N.npy in a folder, which is made if need be. Earlier ones with higher numbers are removed.
void write_inputs(const std::vector<Tensor>& inputs, const std::string& folder, const Host& host = {});

/// Converts stored data to the model's types: the importer turns bfloat16 and float64 into float32, and --io_type
/// int64 into int32.
std::vector<Tensor> as_imported(std::vector<Tensor> stored, const std::vector<const Value*>& ports);

}  // namespace circlet
