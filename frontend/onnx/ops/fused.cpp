// Fused operators: ONNX's gated units, and what ONNX Runtime's optimizer fuses.
#include "frontend/onnx/builders/elementary.h"
#include "frontend/onnx/builders/sliding.h"
#include "frontend/onnx/lowering.h"

namespace circlet::from_onnx {
namespace {

/// Lowers the node as the operator that it extends, which reads the inputs and attributes that the two share.
Expr as_plain(std::string_view op, Call& call) { return (*find_lowering(op))(call)[0]; }

Expr silu(Expr x) { return x * sigmoid(x); }

template <bool approximate>
Expr as_biased_gelu(Call& call) {
  return apply(Op::Gelu, affine(call.input(0), {}, call.optional_input(1)), {attr::approximate(approximate)});
}

Expr lower_quick_gelu(Call& call) {
  const Expr x = call.input(0);
  const float alpha = call.number("alpha", 1.702F);
  return alpha == 1 ? silu(x) : x * sigmoid(x * alpha);
}

Expr lower_fused_gemm(Call& call) {
  const auto parameter = [&](std::string_view name) { return call.find<float>(fmt::format("activation_{}", name)); };
  return activation_named(call.get<std::string>("activation"), parameter)(as_plain("Gemm", call));
}

Expr lower_fused_conv(Call& call) {
  const Expr y = affine(as_plain("Conv", call), {}, call.optional_input(3));
  const auto name = call.find<std::string>("activation");
  const auto values = call.find<std::vector<float>>("activation_params").value_or(std::vector<float>());
  const auto parameter = [&](std::string_view which) {
    const size_t index = which == "alpha" ? 0 : 1;
    return index < values.size() ? std::optional(values[index]) : std::nullopt;
  };
  return name ? activation_named(*name, parameter)(y) : y;
}

/// The fourth output is the sum, which the next residual connection reads.
template <bool centred>
std::vector<Expr> as_skip_norm(Call& call) {
  const Expr x = call.input(0), total = affine(x + call.input(1), {}, call.optional_input(centred ? 4 : 3));
  const Normalization norm{.axes = {total.rank() - 1}, .epsilon = call.number("epsilon", 1e-12F), .centred = centred};
  return {normalize(total, norm, call.input(2), centred ? call.optional_input(3) : Expr()), {}, {}, total};
}

Expr group_normalized(Call& call, Expr x) {
  require(x.rank() == 4, "its input must be of rank 4, but is {}", x.shape());
  const int64_t axis = call.flag("channels_last", true) ? 3 : 1;
  const Normalization norm{.axes = {1, 2, 3},
                           .epsilon = call.number("epsilon", 1e-5F),
                           .groups = call.get<int64_t>("groups"),
                           .channel_axis = axis};
  const auto parameter = [&](size_t index) { return unsqueeze(call.input(index), iota(1, 4 - axis)); };
  const Expr scale = parameter(1), y = normalize(x, norm, scale, parameter(2));
  return call.flag("activation") ? silu(y) : y;
}

std::vector<Expr> lower_skip_group_norm(Call& call) {
  const Expr x = call.input(0), skip = call.optional_input(4);
  require<Unsupported>(call.flag("channels_last", true), "it must be channels-last");
  const Expr total =
      affine(affine(x, {}, skip && skip.rank() == 2 ? unsqueeze(skip, {1, 2}) : skip), {}, call.optional_input(3));
  return {group_normalized(call, total), total};
}

Expr lower_bias_split_gelu(Call& call) {
  const std::vector<Expr> halves = split(call.input(0) + call.input(1), -1, 2);
  return halves[0] * apply(Op::Gelu, halves[1]);
}

Expr lower_gemm_fast_gelu(Call& call) {
  return apply(Op::Gelu, affine(matmul(call.input(0), call.input(1)), {}, call.optional_input(2)),
               {attr::approximate(true)});
}

Expr lower_nhwc_conv(Call& call) {
  return channels_last(
      call.lower_as("Conv", {channels_first(call.input(0)), channels_first(call.input(1)), call.optional_input(2)}));
}

/// A depthwise convolution along time that continues from the samples of the call before.
std::vector<Expr> lower_causal_conv(Call& call) {
  const Expr x = call.input(0), weights = call.input(1), bias = call.optional_input(2), past = call.optional_input(3);
  const int64_t size = weights.dim(-1).value(), dilation = call.integer("dilation", 1);
  require(x.rank() == 3 && size > 0 && dilation > 0 && may_equal(weights.shape(), {x.dim(1), 1, size}),
          "weights {} with dilation {} do not fit the input {}", weights.shape(), dilation, x.shape());
  const int64_t history = (Dim(size - 1) * dilation).value();
  require(!past || may_equal(past.dim(-1), history), "its state must hold {} samples", history);
  const Expr samples = past ? concat({past, x}, 2) : pad_axis(x, 2, history, 0);
  const Expr filter = unsqueeze(transpose(weights, {1, 2, 0}), {0});
  const Expr shift = bias ? bias : call.builder().filled({weights.dim(0).value()}, 0, x.dtype());
  const Attributes attributes{attr::padding(Padding::Valid), attr::stride_h(1), attr::stride_w(1),
                              attr::dilation_w(dilation), attr::depth_multiplier(1)};
  const Expr y = from_image(call.builder().add(Op::DepthwiseConv2D, {to_image(samples), filter, shift}, attributes), 3);
  return {call.choice("activation", {"none", "silu", "swish"}) == "none" ? y : silu(y),
          history > 0 ? slice(samples, 2, -history, {}) : slice(x, 2, 0, 0)};
}

}  // namespace

Lowerings fused_lowerings() {
  constexpr std::string_view no_statistics = "Without the outputs mean and inv_std_var.";
  return {
      {"CausalConvWithState", lower_causal_conv, "Weights of a static shape."},
      {"GeGLU", [](Call& call) { return as_plain("Gelu", call) * call.input(1); }},
      {"SwiGLU", [](Call& call) { return as_plain("Swish", call) * call.input(1); }},
      {"com.microsoft.BiasAdd", [](Call& call) { return call.input(0) + call.input(1) + call.input(2); }},
      {"com.microsoft.BiasGelu", as_biased_gelu<false>},
      {"com.microsoft.BiasSplitGelu", lower_bias_split_gelu},
      {"com.microsoft.FastGelu", as_biased_gelu<true>},
      {"com.microsoft.FusedConv", lower_fused_conv, "As Conv."},
      {"com.microsoft.FusedGemm", lower_fused_gemm, "An activation that is one of those of LSTM."},
      {"com.microsoft.Gelu", as_biased_gelu<false>},
      {"com.microsoft.GemmFastGelu", lower_gemm_fast_gelu},
      {"com.microsoft.GroupNorm", [](Call& call) { return group_normalized(call, call.input(0)); }},
      {"com.microsoft.NhwcConv", lower_nhwc_conv, "As Conv."},
      {"com.microsoft.QuickGelu", lower_quick_gelu},
      {"com.microsoft.SkipGroupNorm", lower_skip_group_norm, "Channels-last."},
      {"com.microsoft.SkipLayerNormalization", as_skip_norm<true>, no_statistics},
      {"com.microsoft.SkipSimplifiedLayerNormalization", as_skip_norm<false>, no_statistics},
  };
}

}  // namespace circlet::from_onnx
