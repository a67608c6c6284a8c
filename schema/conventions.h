#pragma once

// What the Circle reader and writer agree on beyond the schema.

#include <string>

#include "schema/circle_generated.h"

namespace circlet::schema {

/// The byte decides unless it is 127, as in ONE: old files have a negative byte and no int32.
inline circle::BuiltinOperator builtin_of(const circle::OperatorCode& code) {
  const auto narrow = static_cast<circle::BuiltinOperator>(code.deprecated_builtin_code());
  return narrow == circle::BuiltinOperator::PLACEHOLDER_FOR_GREATER_OP_CODES ? code.builtin_code() : narrow;
}

/// ONE ignores an operator's version. LiteRT's kernels start at 1, but for this one.
inline int32_t first_version(circle::BuiltinOperator builtin) {
  return builtin == circle::BuiltinOperator::BROADCAST_TO ? 2 : 1;
}

/// The `Passthrough::table` of a value is its Tensor.
inline const circle::Tensor* passthrough_tensor(const std::string& table) {
  return flatbuffers::GetRoot<circle::Tensor>(table.data());
}

/// That of a node is a Model that holds its OperatorCode and its Operator alone.
inline const circle::OperatorCode* passthrough_code(const std::string& table) {
  return circle::GetModel(table.data())->operator_codes()->Get(0);
}
inline const circle::Operator* passthrough_operator(const std::string& table) {
  return circle::GetModel(table.data())->subgraphs()->Get(0)->operators()->Get(0);
}

/// Tensors are numbered anew on writing. So the operands of an opaque node are all the tensors that it names: its
/// inputs, its intermediates, and then the scales and zero points of each input that has these details.
inline const circle::BlockwiseQuantization* blockwise_details(const circle::Tensor* tensor) {
  return tensor && tensor->quantization() ? tensor->quantization()->details_as_BlockwiseQuantization() : nullptr;
}

}  // namespace circlet::schema
