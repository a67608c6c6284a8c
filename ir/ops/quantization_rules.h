// What the column "quantization" of ops.def demands of a node.
#pragma once

#include "ir/graph.h"

namespace circlet {

/// Whose conventions a quantized model follows. They differ in the fixed ranges, and in the types of weights.
enum class QuantizationScheme : uint8_t { One, Litert };

/// Throws if the node breaks its rule in a way that no runtime computes correctly.
void verify_quantization(const Node& node);

/// The first operand that holds the elements which the operator computes on.
const Value& data_of(const Node& node);
/// Whether all data operands have the scale and the zero point of the first result.
bool shares_scale(const Node& node);
/// For an operator with the rule FixedRange, and a result of type uint8, int8 or int16.
Quantization fixed_quantization(Op op, DType dtype, QuantizationScheme scheme);
/// The scales of the data times those of the weights.
Quantization bias_quantization(const Type& data, const Type& weights);
inline DType bias_dtype(DType data) { return data == DType::I16 ? DType::I64 : DType::I32; }

/// int8 for uint8 and the reverse, with the zero points that keep the real values.
Type with_other_sign(const Type& type);
/// The parameters with which `dtype` covers these real values and 0: symmetric for int16, and else asymmetric.
Quantization quantization_covering(double low, double high, DType dtype);
/// A type of another width that covers the same real values.
Type with_width_of(DType dtype, const Type& type);

}  // namespace circlet
