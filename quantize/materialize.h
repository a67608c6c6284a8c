#pragma once

// The fourth step, and the only writer of integer operators. It decides nothing but the route of a conversion.

#include "ir/build/builder.h"
#include "ir/model.h"
#include "quantize/plan.h"
#include "target/target.h"

namespace circlet::quantizer {

/// The model with each operator in the types of its plan, and a conversion wherever the type changes. Its inputs and
/// outputs keep their types.
Model materialize(const Model& model, const Plan& plan, const Target& target);

/// The same for one operator, whose operands are given in any types.
std::vector<Expr> materialize(const Node& node, std::vector<Expr> operands, const OperatorPlan& plan,
                              const Target& target);

/// The real values of `x` in the element type and the quantization of `like`.
Expr converted(Expr x, const Type& like, const Target& target);
/// The same from integers to integers, with no float between them. Empty if the target has no such route.
Expr requantized(Expr integers, const Type& like, const Target& target);

/// The real values of a quantized constant, as a constant.
Expr dequantized_constant(Expr integers);
/// A float32 constant as the DEQUANTIZE of its values rounded to float16.
Expr stored_as_halves(Expr constant);

}  // namespace circlet::quantizer
