#pragma once

// A model is written as ONNX once `to_channels_first` has given it that format's layouts.

#include "backend/write.h"

namespace circlet {

struct OnnxOptions {
  /// Whether signed integers, except weights, biases and ports, are stored without a sign. The real values stay.
  bool unsigned_activations = false;
  /// Whether the second operand of a MatMul of 16 bits keeps its sign even so.
  bool signed_wide_factors = false;
  /// Protobuf reads no longer message. Beyond it, the weights go to a file with ".data" behind the model's name.
  uint64_t largest_plain_file = largest_flatbuffer;
};

/// Returns the size of the file, with its weights.
uint64_t write_onnx(const Model& model, const std::string& path, const OnnxOptions& options = {},
                    const Host& host = {});
/// The same bytes, in memory. Throws Unsupported if they are too many for one file.
MappedFile onnx_in_memory(const Model& model, const OnnxOptions& options = {});

/// Whether a file that starts so is an ONNX model that Circlet wrote, and that no other tool has saved since.
bool is_own_onnx(std::span<const std::byte> start);

}  // namespace circlet
