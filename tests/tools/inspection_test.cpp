// circle-inspect. Each metric is worked by hand.
#include <gtest/gtest.h>

#include "backend/storage.h"
#include "backend/write.h"
#include "driver/inspect.h"
#include "frontend/read.h"
#include "ir/text/parser.h"
#include "ir/types/constant_views.h"
#include "report/text.h"
#include "tests/support/programs.h"

namespace circlet {
namespace {

class Inspect : public testing::Test {
 protected:
  std::string file_of(const Model& model) {
    write_circle(model, folder / "m.circle");
    return folder / "m.circle";
  }
  /// Of the model as a file holds it.
  ModelStatistics statistics_for(const Model& model) { return statistics_of(read_circle(file_of(model))); }
  ModelStatistics statistics_for(std::string_view text) { return statistics_for(parse_model(text)); }

  TemporaryFolder folder;
};

TEST_F(Inspect, CountsMultiplyAdds) {
  const std::vector<std::array<std::string_view, 3>> cases{
      {"f32[2,3,5]", "FULLY_CONNECTED(x, f32[7,5]{...})", "210"},
      {"f32[n,5]", "FULLY_CONNECTED(x, f32[7,5]{...})", "35*n"},
      {"f32[2,3,5]", "BATCH_MATMUL(x, f32[5,7]{...})", "210"},
      {"f32[2,5,3]", "BATCH_MATMUL(x, f32[7,5]{...}, adjoint_lhs=1, adjoint_rhs=1)", "210"},
      {"f32[n,4]", "BATCH_MATMUL(x, x, adjoint_rhs=1)", "4*n*n"},
      {"f32[1,8,8,3]", "CONV_2D(x, f32[5,3,3,3]{...}, stride_h=2, stride_w=2)", "2,160"},
      {"f32[1,8,8,3]", "DEPTHWISE_CONV_2D(x, f32[1,3,3,6]{...}, stride_h=1, stride_w=1, depth_multiplier=2)", "3,456"},
      {"f32[1,4,4,3]", "TRANSPOSE_CONV([1,8,8,5], f32[5,2,2,3]{...}, x, stride_h=2, stride_w=2)", "960"},
      {"f32[9]", "MUL(x, x)", "0"},
  };
  for (const auto& [input, layer, expected] : cases) {
    const ModelStatistics statistics = statistics_for(fmt::format("input x: {}\n y = {}\n output y", input, layer));
    EXPECT_EQ(to_string(statistics.multiply_adds), expected) << layer;
  }
}

TEST_F(Inspect, HoldsEachTensorUntilItsLastReader) {
  const ModelStatistics statistics = statistics_for(R"(input x: f32[2,3]
                                   wide = TILE(x, [1,10])
                                   turned = TRANSPOSE(wide, [1,0])
                                   sum = SUM(turned, [0,1])
                                   y = ADD(x, sum)
                                   output y)");
  EXPECT_EQ(to_string(statistics.peak_activation_bytes), "504");  // x, wide and turned.
  EXPECT_EQ(to_string(statistics.transposed_bytes), "240");
  EXPECT_EQ(to_string(statistics.parameters), "0");
}

TEST_F(Inspect, CountsABufferOnceInAnyShape) {
  Model model = parse_model(R"(input x: f32[4,4]
                               w = f32[4,4]{...}
                               a = FULLY_CONNECTED(x, w, f32[4]{...})
                               b = MUL(a, w)
                               c = MUL(b, 0.5)
                               y = ADD(c, f32[1,4,4]{...})
                               output y)");
  const std::vector<const Node*> nodes = model.main().nodes();
  model.main().set_input(nodes[3], 1,
                         model.main().add_constant("v", view_of(*nodes[0]->inputs[1]->constant, {1, 4, 4})));
  const ModelStatistics statistics = statistics_for(model);
  EXPECT_EQ(to_string(statistics.parameters), "20");
  EXPECT_EQ(to_string(statistics.parameter_bytes), "80");
}

TEST_F(Inspect, CountsSparseWeightsInFullButTheirBytesAsStored) {
  Model model = parse_model(R"(input x: f32[3,4]
                               w = f32[2,4]{1,0,0,0,0,0,2,3}
                               y = FULLY_CONNECTED(x, w)
                               output y)");
  sparsify(model, "w", {.traversal_order = {0, 1}, .dense_axes = {true, false}});
  const ModelStatistics statistics = statistics_for(model);
  EXPECT_EQ(to_string(statistics.parameters), "8");
  EXPECT_EQ(to_string(statistics.parameter_bytes), "12");
  EXPECT_EQ(to_string(statistics.multiply_adds), "24");
}

TEST_F(Inspect, SaysWhatItCannotKnow) {
  const ModelStatistics branching = statistics_for(R"(input c: bool[1]
                                      input x: f32[1,4]
                                      h = FULLY_CONNECTED(x, f32[4,4]{...})
                                      y = IF(c, h, then_subgraph_index=1, else_subgraph_index=1): f32[1,4]
                                      output y
                                      graph
                                      input x: f32[1,4]
                                      y = FULLY_CONNECTED(x, f32[4,4]{...})
                                      output y)");
  EXPECT_EQ(to_string(branching.multiply_adds), "at least 16: a subgraph adds more each time that it runs");
  EXPECT_EQ(to_string(branching.transposed_bytes), "0");
  EXPECT_EQ(to_string(branching.parameters), "32");
  EXPECT_FALSE(branching.peak_activation_bytes.is_exact());
  EXPECT_EQ(to_string(statistics_for("input x: f32[n]\n y = NEG(x)\n output y").peak_activation_bytes),
            "unknown: dimensions are dynamic");
}

TEST_F(Inspect, FindsNormsInEitherForm) {
  for (const auto& [target, line] : {std::pair("one", "LayerNorm as primitives"), {"npu", "as INSTANCE_NORM"}}) {
    run_program("onnx2circle", {"--target", target, "res/layernorm_3x16_opset11/model.onnx", folder / "m.circle"});
    const driver::Inspection inspection = *driver::inspect(folder / "m.circle").summary;
    ASSERT_EQ(inspection.norms.size(), 1);
    EXPECT_EQ(inspection.norms[0].count, 1);
    EXPECT_NE(inspection_text(inspection).find(line), std::string::npos);
  }
}

TEST_F(Inspect, CheckListsEverything) {
  const std::string file = file_of(parse_model(R"(input x: f32[n,2,4]
                                                  up = CEIL(x)
                                                  norm = INSTANCE_NORM(up, f32[2]{...}, f32[2]{...}, epsilon=0.1)
                                                  y = LayerNorm(norm, f32[4]{...}, f32[4]{...}, axis=2, epsilon=0.1)
                                                  output y)"));
  const ProgramResult result = run_program("circle-inspect", {"--check", "--target", "npu", file});
  EXPECT_EQ(result.status, 1);
  EXPECT_EQ(result.out, R"(input "x": the target needs static shapes: put your sizes into --dim n=1
node "up" (CEIL): the target does not take this operator
node "norm" (INSTANCE_NORM): the target has no kernel for it at rank 3
node "y" (LayerNorm): the target has no kernel for this CUSTOM operator: lower it with circle2circle --target
target npu cannot run it: 4 found
)");
  ASSERT_EQ(run_program("circle2circle", {"--target=npu", "--dim=n=1", file, folder / "npu.circle"}).status, 0);
  EXPECT_EQ(run_program("circle-inspect", {"--check", "--target=npu", folder / "npu.circle"}).status, 0);
  EXPECT_EQ(run_program("circle-inspect", {"--check", "--target=onert", folder / "npu.circle"}).status, 1);
}

TEST_F(Inspect, PrintsAGraphThatReadsBack) {
  const std::string text = "input x: f32[n,3]\ny = MEAN(x, [1], keep_dims=1): f32[n,1]\noutput y\n";
  EXPECT_EQ(run_program("circle-inspect", {"--graph", file_of(parse_model(text))}).out, text);
}

TEST_F(Inspect, BadArgumentsGive255AndBadFiles1) {
  const std::string file = file_of(parse_model("input x: f32[1]\n output x"));
  const std::vector<std::pair<std::vector<std::string>, int>> runs{
      {{}, 255},
      {{"--check", file}, 255},
      {{"--target=npu", "--graph", file}, 255},
      {{"--check", "--target=gpu", file}, 255},
      {{"--graph", "--json", file}, 255},
      {{folder / "missing.circle"}, 1},
      {{"res/encoder/model.onnx"}, 1},
      {{folder.write("cut.circle", file_bytes(file).substr(0, 40))}, 1},
  };
  for (const auto& [arguments, status] : runs) {
    const ProgramResult result = run_program("circle-inspect", arguments);
    EXPECT_EQ(result.status, status) << result.err;
    EXPECT_TRUE(result.out.empty() && result.err.starts_with("circle-inspect: ")) << result.out << result.err;
  }
}

}  // namespace
}  // namespace circlet
