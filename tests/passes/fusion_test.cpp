#include <gtest/gtest.h>

#include "ir/text/parser.h"
#include "passes/pipelines.h"
#include "tests/passes/checks.h"

namespace circlet {
namespace {

/// The operators that are left when the model is written with these flags and then fused.
std::string fused_operators(const std::string& text, const std::string& flags = "") {
  Model written = parse_model(text);
  optimize(written, options_from(flags));
  Model fused = written.clone();
  fuse_for_running(fused);
  EXPECT_TRUE(same_values(written, fused)) << text << flags;
  std::string names;
  for (const Node* node : fused.main().nodes()) names += (names.empty() ? "" : " ") + to_string(node->op);
  return names;
}

TEST(Fusion, TakesEachFormOfANormalizationBack) {
  const char* const layer =
      "input x: f32[2,5,5]\n y = LayerNorm(x, f32[5]{...}, f32[5]{...}, axis=2, epsilon=1e-5)\n output y";
  for (const char* form : {"--decompose_norms", "--ln_to_instnorm", "--ln_to_batched_instnorm", "--ln_to_rmsnorm",
                           "--keep_norms", "--target onert"}) {
    EXPECT_EQ(fused_operators(layer, form), "NORM") << form;
  }
  const char* const group =
      "input x: f32[2,4,4,4]\n y = GroupNorm(x, f32[4]{...}, f32[4]{...}, groups=2, channel_axis=3, epsilon=1e-5)\n "
      "output y";
  EXPECT_EQ(fused_operators(group, "--decompose_norms"), "NORM");
}

TEST(Fusion, FusesActivations) {
  EXPECT_EQ(fused_operators("input x: f32[4]\n s = LOGISTIC(x)\n y = MUL(s, x)\n output y"), "SWISH");
  EXPECT_EQ(fused_operators("input x: f32[4]\n s = LOGISTIC(x)\n y = MUL(s, x)\n output y\n output s"), "LOGISTIC MUL");
  EXPECT_EQ(fused_operators("input x: f32[2,4]\n p = FULLY_CONNECTED(x, f32[3,4]{...})\n y = RELU(p)\n output y"),
            "FULLY_CONNECTED");
}

TEST(Fusion, FusesALargeExpansionWithItsDepthwiseConvolution) {
  const auto fused = [](int side, int taps, const char* steps) {
    return fused_operators(fmt::format(
        "input x: f32[1,{0},{0},2]\n w = CONV_2D(x, f32[64,{1},{1},2]{{...}}, f32[64]{{...}}, stride_h=1, "
        "stride_w=1)\n {2}\n"
        "d = DEPTHWISE_CONV_2D(a, f32[1,3,3,64]{{...}}, f32[64]{{...}}, depth_multiplier=1, stride_h=2, stride_w=2)\n"
        "y = RELU(d)\n output y",
        side, taps, steps));
  };
  EXPECT_EQ(fused(48, 1, "a = RELU6(w)"), "FUSED_DEPTHWISE");
  const char* const plain = "CONV_2D DEPTHWISE_CONV_2D";
  EXPECT_EQ(fused(8, 1, "a = RELU6(w)"), plain);
  EXPECT_EQ(fused(48, 3, "a = RELU6(w)"), plain);
  EXPECT_EQ(fused(48, 1, "a = RELU6(w)\n output a"), plain);
}

/// `steps` lead from the scores `s` to the weights `w`.
std::string fused_attention(const char* steps, const char* keys = "2,4,4") {
  return fused_operators(
      fmt::format("input q: f32[2,4,4]\n input k: f32[{}]\n input v: f32[2,4,4]\n input m: f32[4,4]\n"
                  "s = BATCH_MATMUL(q, k, adjoint_rhs=1)\n {}\n y = BATCH_MATMUL(w, v)\n output y",
                  keys, steps));
}

TEST(Fusion, FusesAttentionWithOrWithoutFactorAndMask) {
  for (const char* steps : {"w = SOFTMAX(s, beta=1.0)", "a = DIV(s, 3.0)\n w = SOFTMAX(a, beta=1.0)",
                            "a = MUL(0.3, s)\n b = ADD(m, a)\n w = SOFTMAX(b, beta=1.0)"}) {
    EXPECT_EQ(fused_attention(steps), "FUSED_ATTENTION") << steps;
  }
}

TEST(Fusion, LeavesWhatOnlyResemblesAttention) {
  const char* const plain = "BATCH_MATMUL SOFTMAX BATCH_MATMUL";
  EXPECT_EQ(fused_attention("w = SOFTMAX(s, beta=2.0)"), plain);
  EXPECT_EQ(fused_attention("w = SOFTMAX(s, beta=1.0)\n output w"), plain);
  EXPECT_EQ(fused_attention("w = SOFTMAX(s, beta=1.0)", "1,4,4"), plain);
  EXPECT_EQ(fused_attention("a = DIV(3.0, s)\n w = SOFTMAX(a, beta=1.0)"), "BATCH_MATMUL DIV SOFTMAX BATCH_MATMUL");
  EXPECT_EQ(fused_attention("a = ADD(s, f32[3,1,4,4]{...})\n w = SOFTMAX(a, beta=1.0)"),
            "BATCH_MATMUL ADD SOFTMAX BATCH_MATMUL");
}

}  // namespace
}  // namespace circlet
