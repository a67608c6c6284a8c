#pragma once

#include "driver/options.h"
#include "driver/verification.h"
#include "frontend/model_source.h"
#include "passes/engine/remark.h"
#include "quantize/precision/choice.h"
#include "support/file_format.h"
#include "target/cost.h"

namespace circlet::driver {

struct CompileRequest {
  ModelSource source;
  Format format = Format::Onnx;
  /// The file to write, which is streamed. Without one, the result holds the bytes.
  std::optional<std::string> output = {};
  CompileOptions options = {};
  /// With --quantize: the caller's own test of a file, which the cheapest plan that passes it is then taken for.
  std::function<bool(const MappedFile&)> goal = {};
};

struct CompileResult {
  /// As it was read, after the passes, and in the encodings of the file.
  Model source, model, stored;
  Format format = Format::Circle;
  /// With the target that was taken: unless the options name one, it is "litert" for a TFLite file, "onnx" for an
  /// ONNX file, and else "one" for an ONNX source.
  PipelineOptions pipeline = {};
  Remarks remarks = {};
  /// With --verify.
  std::optional<ComparisonReport> verification = {};
  /// With --quantize and samples.
  std::optional<QuantizationError> quantization_error = {};
  int64_t sample_count = 0;
  std::optional<CycleEstimate> cycles = {};
  /// Those of the search for precisions, and the position of the one that was taken, if any was.
  std::vector<quantizer::Candidate> candidates = {};
  size_t chosen = 0;
  /// If the request has no output.
  std::optional<MappedFile> bytes = {};
  /// Of the source with its external data, and of the result.
  uint64_t source_bytes = 0, result_bytes = 0;
  double seconds = 0;

  /// The one with the file's TRANSPOSEs.
  const Model& laid_out() const { return format == Format::Onnx ? stored : model; }
};

/// What onnx2circle and circle2circle do. Nothing is written if it throws.
CompileResult compile(CompileRequest request, const Host& host = {});

/// No file takes the place of an ONNX model that Circlet did not write, which may be its owner's only copy.
void require_replaceable(const std::string& output);

/// A name such as model.h would promise something else than a model. One without an extension promises nothing.
void require_model_extension(const std::filesystem::path& output);

/// For --save_ops: writes PATH.ops, with one operator a line, named as in ONE's MLIR dialect.
void write_operator_list(const Model& model, const std::string& path, const Host& host = {});

}  // namespace circlet::driver
