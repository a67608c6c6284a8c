// What the column "quantization" of ops.def demands of a node.
#pragma once

#include "ir/graph.h"

namespace circlet {

/// Throws if the node breaks its rule in a way that no runtime computes correctly.
void verify_quantization(const Node& node);

/// The first operand that holds the elements which the operator computes on.
const Value& data_of(const Node& node);
/// Whether all data operands have the scale and the zero point of the first result.
bool shares_scale(const Node& node);
/// What LiteRT prescribes for an operator with the rule FixedRange, and a result of type uint8, int8 or int16.
Quantization fixed_quantization(Op op, DType dtype);

/// The scales of the data times those of the weights.
Quantization bias_quantization(const Type& data, const Type& weights);
inline DType bias_dtype(DType data) { return data == DType::I16 ? DType::I64 : DType::I32; }

/// int8 for uint8 and the reverse, with the zero points that keep the real values.
Type with_other_sign(const Type& type);
/// The parameters with which `dtype` covers these real values and 0. Those of int16 are always symmetric.
Quantization quantization_covering(Interval range, DType dtype, bool is_symmetric = false);
/// The real values from the lowest code of a type to the highest.
Interval covered_by(const Type& type);
/// A type of another width that covers the same real values.
Type with_width_of(DType dtype, const Type& type);

}  // namespace circlet
