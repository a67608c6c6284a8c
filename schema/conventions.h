#pragma once

// What the Circle reader and writer agree on beyond the schema.

#include <algorithm>
#include <string>
#include <utility>

#include "schema/circle_generated.h"

namespace circlet::schema {

/// In Circle the byte decides unless it is 127, as in ONE: old files have a negative byte and no int32.
/// In TFLite the larger of the two does.
inline circle::BuiltinOperator builtin_of(const circle::OperatorCode& code, bool is_tflite = false) {
  const auto narrow = static_cast<circle::BuiltinOperator>(code.deprecated_builtin_code());
  if (is_tflite) return std::max(narrow, code.builtin_code());
  return narrow == circle::BuiltinOperator::PLACEHOLDER_FOR_GREATER_OP_CODES ? code.builtin_code() : narrow;
}

/// What an OperatorCode's byte holds for it.
inline int8_t narrow_code_of(circle::BuiltinOperator builtin) {
  const bool fits = std::in_range<int8_t>(static_cast<int32_t>(builtin));
  return static_cast<int8_t>(fits ? builtin : circle::BuiltinOperator::PLACEHOLDER_FOR_GREATER_OP_CODES);
}

/// Whether its quantization has details that Circle and TFLite number and lay out differently, as that by blocks has.
inline bool has_unportable_details(const circle::Tensor& tensor) {
  return tensor.quantization() &&
         tensor.quantization()->details_type() > circle::QuantizationDetails::CustomQuantization;
}

/// The tag of BlockwiseQuantization. TFLite gives it the one that MXQuantization has in Circle.
inline circle::QuantizationDetails blockwise_tag(bool is_tflite) {
  return is_tflite ? circle::QuantizationDetails::MXQuantization : circle::QuantizationDetails::BlockwiseQuantization;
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
