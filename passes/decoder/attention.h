#pragma once

// In a decoder, attention and rotary embedding each become one operator, as a normalization does. They stay whole while
// other passes run and precisions are chosen, and are then lowered to the form that suits the target.

#include "passes/engine/rule.h"

namespace circlet {

Rules attention_recognition_rules();

/// An ATTENTION in primitives. The heads of the queries that share one of the keys become rows of one matrix, so
/// nothing is repeated.
Expr lowered_attention(const std::vector<Expr>& operands, const Attributes& attributes);
Rule lower_attention();
/// It keeps a ROPE that has one row of angles, if the target wants that.
Rule lower_rope(const PassContext& context);

}  // namespace circlet
