#pragma once

// Every reader returns a verified model, and throws one Error that names the file and the cause.

#include <string>

#include "frontend/import_options.h"
#include "frontend/model_source.h"
#include "ir/analysis/ranges.h"
#include "ir/model.h"

namespace circlet {

/// The naive import: each ONNX operator is lowered alone, and only constants are folded.
Model read_onnx(const ModelSource& source, const ImportOptions& options = {});
/// The graphs as they stand in the file.
Model read_circle(const ModelSource& source, const ImportOptions& options = {});
/// Either of the two, chosen by the file's content.
Model read_model(const ModelSource& source, const ImportOptions& options = {});

/// An ONNX TensorProto (.pb).
Tensor read_tensor_proto(const std::string& path);
std::string name_of_tensor_proto(const std::string& path);

/// By name, the ranges that ONE's record-minmax has left on the float tensors of a graph that `read_circle` gave.
std::map<std::string, Interval> recorded_ranges(const Graph& graph);

}  // namespace circlet
