#pragma once

// Protobuf's wire format, as far as it takes to keep weights away from protobuf, which would copy them.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace circlet::from_onnx {

/// The messages of onnx.proto that can hold a tensor, however deep.
enum class Message : uint8_t { Model, Function, Graph, Node, Attribute, SparseTensor, Tensor };

/// Where some bytes lie in their file.
struct FileRange {
  uint64_t offset;
  uint64_t size;
};

/// A copy of the `message` that `file` holds, in which each tensor's raw_data is replaced by its FileRange.
/// Throws if the file is truncated or no protobuf.
std::string without_weights(std::span<const std::byte> file, Message message);
FileRange range_in(std::string_view replaced_raw_data);

/// The strings or messages in field `number` of `message`. It reaches fields that are newer than the onnx library.
std::vector<std::string> field_values(std::string_view message, uint64_t number);

}  // namespace circlet::from_onnx
