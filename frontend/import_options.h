#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/types/axes.h"
#include "support/host.h"

namespace circlet {

/// By the name of an input.
using InputShapes = std::map<std::string, Ints>;

/// What to take from a file, and with which shapes. The members are named after the flags.
struct ImportOptions {
  InputShapes input_shapes = {};
  /// By the name of a symbolic dimension.
  std::map<std::string, int64_t> dims = {};
  bool dynamic_batch_to_single_batch = false;

  /// The inputs that become constants, each as "name=1" or "name=[0.5,1]".
  std::vector<std::string> fix_input = {};
  /// How many rows each NonMaxSuppression gives, whatever it finds.
  std::optional<int64_t> max_detections = {};
  /// Whether each random operator reads a new input.
  bool random_inputs = false;
  /// Whether a decoder's cache is known to hold no padding, as under --kv_cache.
  bool has_unpadded_cache = false;
  /// The path of the ONNX model whose results a decoder attends to.
  std::string encoder = {};
  /// The tensors that become the inputs, and the outputs. An empty list leaves those of the model.
  std::vector<std::string> inputs = {}, outputs = {};

  /// The ONNX operators and functions that are preserved as CUSTOM operators.
  std::vector<std::string> keep_ops = {};

  /// Receives warnings that do not stop the import.
  TextCallback notify = Host().notify;

  ImportOptions notifying(const Host& host) const {
    ImportOptions options = *this;
    options.notify = host.notify;
    return options;
  }
  bool fixes_shapes() const { return !input_shapes.empty() || !dims.empty() || dynamic_batch_to_single_batch; }
  bool cuts() const { return !inputs.empty() || !outputs.empty(); }
};

}  // namespace circlet
