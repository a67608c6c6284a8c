// What the attention operators of ONNX and of ONNX Runtime share.
#pragma once

#include "ir/build/op_builders.h"

namespace circlet::from_onnx {

/// [batch, tokens, heads * size] as [batch, tokens, heads, size], and the reverse.
Expr split_heads(Expr x, int64_t heads);
Expr merge_heads(Expr x);
Expr swap_heads_and_tokens(Expr x);

/// A product in which groups of heads of `x` share one head of `shared`. They become its rows, so nothing is copied.
Expr grouped_matmul(Expr x, Expr shared, bool adjoint);

/// Rotary embedding: turns pairs of elements along the last of four axes, one pair for each angle.
Expr rotate(Expr x, Expr cosine, Expr sine, bool interleaved);

}  // namespace circlet::from_onnx
