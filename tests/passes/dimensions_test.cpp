// A limit on dimensions keeps the values, and leaves nothing long but inputs and outputs.
#include <gtest/gtest.h>

#include "ir/text/parser.h"
#include "target/target_file.h"
#include "tests/passes/checks.h"
#include "tests/support/programs.h"

namespace circlet {
namespace {

Model within_limit(const Model& source, int limit) {
  const TemporaryFolder folder;
  Model model = source.clone();
  optimize(
      model,
      {.target = load_target(folder.write("short.toml", fmt::format("extends = 'npu'\nmax_dimension = {}", limit)))});
  return model;
}

/// Each has a dimension {0}, and gives y.
constexpr auto long_graphs = std::to_array<const char*>({
    "input x: f32[2,{0}]\n a = TANH(x)\n y = MUL(a, f32[{0}]{{...}})",
    "input x: f32[{0},{0}]\n a = EXP(x)\n y = SUM(a, [0])",
    "input x: f32[{0},3]\n a = SIN(x)\n y = MEAN(a, [0,1])",
    "input x: f32[3,{0}]\n y = SOFTMAX(x, beta=1.0)",
    "input x: f32[{0},3]\n y = SOFTMAX(x, beta=1.0)",
    "input x: f32[3,4]\n h = FULLY_CONNECTED(x, f32[{0},4]{{...}}, f32[{0}]{{...}})\n a = GELU(h)\n"
    "y = FULLY_CONNECTED(a, f32[2,{0}]{{...}}, f32[2]{{...}}, fused_activation_function=1)",
    "input x: f32[2,{0},3]\n s = BATCH_MATMUL(x, x, adjoint_rhs=1)\n p = SOFTMAX(s, beta=1.0)\n y = BATCH_MATMUL(p, x)",
    "input x: f32[1,2,{0},2]\n c = CONV_2D(x, f32[3,2,3,2]{{...}}, _, stride_h=1, stride_w=1, dilation_w_factor=2)\n"
    "y = MAX_POOL_2D(c, stride_h=1, stride_w=2, filter_height=1, filter_width=3)",
    "input x: f32[1,3,3,{0}]\n d = DEPTHWISE_CONV_2D(x, f32[1,2,2,{0}]{{...}}, _, stride_h=1, stride_w=1, "
    "depth_multiplier=1)\n"
    "y = CONV_2D(d, f32[2,2,2,{0}]{{...}}, _, stride_h=1, stride_w=1)",
    "input x: f32[1,{0},4]\n y = LayerNorm(x, f32[4]{{...}}, f32[4]{{...}}, axis=2, epsilon=0.001)",
    "input x: f32[1,4,{0}]\n y = LayerNorm(x, f32[{0}]{{...}}, f32[{0}]{{...}}, axis=2, epsilon=0.001)",
    "input x: f32[1,4,{0}]\n y = RMS_NORM(x, f32[{0}]{{...}}, epsilon=0.001)",
    "input x: f32[{0},3]\n a = SIN(x)\n r = RESHAPE(a, [-1])\n y = FULLY_CONNECTED(r, f32[2,3]{{...}})",
    "input x: f32[{0},3]\n a = SIN(x)\n t = TRANSPOSE(a, [1,0])\n p = PAD(t, i32[2,2]{{0,1,2,3}})\n"
    "y = STRIDED_SLICE(p, [1,3], [3,-2], [1,2])",
    "input x: f32[{0},2]\n a = SIN(x)\n y = GATHER(a, [0,36,17,16,15,1])",
    "input x: f32[{0},2]\n a = SIN(x)\n c = CONCATENATION(a, x)\n y = COS(c)",
});

TEST(LongDimensions, KeepTheirValuesWhetherOrNotTheyHaveFactors) {
  for (const int length : {37, 48}) {
    for (const char* graph : long_graphs) {
      const std::string text = fmt::format(fmt::runtime(graph), length) + "\n output y";
      SCOPED_TRACE(text);
      const Model source = parse_model(text);
      EXPECT_EQ(try_input([&] { EXPECT_TRUE(same_values(source, within_limit(source, 16))); }), std::nullopt);
    }
  }
}

TEST(LongDimensions, AreReshapedWhereThatSavesTiles) {
  const Model model = within_limit(parse_model(R"(input x: f32[1,1,96,2]
                                                  n = INSTANCE_NORM(x, f32[2]{...}, f32[2]{...}, epsilon=0.001)
                                                  y = TANH(n)
                                                  output y)"),
                                   16);
  EXPECT_EQ(count_of(model, Op::InstanceNorm), 1);
  EXPECT_EQ(count_of(model, Op::Tanh), 1);
}

TEST(LongDimensions, AreRefusedByNameWhereNeitherHelps) {
  const Model source = parse_model("input x: f32[37]\n y = ARG_MAX(x, 0, output_type=2)\n output y");
  EXPECT_TRUE(
      error_of([&] { within_limit(source, 16); }).ends_with("(ARG_MAX): the target does not take a dimension of 37"));
}

}  // namespace
}  // namespace circlet
