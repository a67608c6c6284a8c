#pragma once

// The decompositions that take more than a line. table.cpp says where each is used.

#include "passes/engine/rule.h"

namespace circlet::formulas {

Expr clamped(Expr x, double low, double high);
/// The argument at which TANH gives erf(argument).
Expr atanh_of_erf(Expr argument);

using Formula = Rewrite(const Match&);
Formula activation_by_mul, any_by_max, batch_matmul_by_fully_connected, cumsum_by_doubling, cumsum_by_mask,
    div_by_constant, float_extreme_by_select, fully_connected_by_pointwise_conv, gelu_by_cubic, gelu_by_logistic,
    gelu_by_tanh, hard_swish_by_relu6, leaky_relu_by_relu, log_by_roots, log_softmax_by_sum, pow_by_mul,
    float_mean_by_sum, min_by_max, pow_by_exponent, reduce_max_by_pool, rope_by_halves, sign_by_comparing,
    softmax_by_exp;

}  // namespace circlet::formulas
