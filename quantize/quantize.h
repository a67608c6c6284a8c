#pragma once

// The lossy step between legalization and the last phase. docs/quantization.md describes what it does.

#include <map>
#include <optional>
#include <string>

#include "compare/quantized/quantization_error.h"
#include "ir/analysis/ranges.h"
#include "passes/engine/pass.h"

namespace circlet {

/// The members are named as the flags. `PipelineOptions` has the types that are asked for.
struct QuantizeOptions {
  std::string calibration = {};
  /// The samples, if they come from the caller and not from that path.
  SampleSource samples = {};
  std::string config = {}, save_config = {};
  /// Of the layers' multiply-adds, in a model that is asked for in 8 bits. With 0, nothing has 16 bits.
  double max_int16_share = 0.2;
};

/// By the name of a tensor.
using RecordedRanges = std::map<std::string, Interval>;

struct QuantizeResult {
  /// Against the float model, on some of the calibration samples.
  std::optional<QuantizationError> error;
  /// What --save_config is to write.
  std::string config;
};

/// Does what --quantize or --weights asks, to a float model that is legal for the context's target.
QuantizeResult quantize_model(Model& model, PassContext& context, const QuantizeOptions& options,
                              const RecordedRanges& recorded, const Host& host);

}  // namespace circlet
