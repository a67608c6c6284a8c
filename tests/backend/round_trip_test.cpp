#include <gtest/gtest.h>

#include "backend/write.h"
#include "frontend/read.h"
#include "ir/text/parser.h"
#include "ir/text/printer.h"
#include "tests/support/programs.h"

namespace circlet {
namespace {

constexpr const char* round_trip_models[] = {
    R"(input x: f32[1,5,5,2]
       c = CONV_2D(x, f32[3,2,2,2]{...}, f32[3]{...}, stride_h=2, stride_w=1, dilation_w_factor=2, padding=1)
       n = INSTANCE_NORM(c, f32[3]{...}, f32[3]{...}, epsilon=0.001, fused_activation_function=1)
       r = RESHAPE(n, [2,-1])
       f = FULLY_CONNECTED(r, f32[400,9]{...}, keep_num_dims=1)
       g = GELU(f, approximate=1)
       y = SOFTMAX(g, beta=1.0)
       output y)",
    R"(input x: f32[2,4,1]
       e = Erf(x)
       a = LayerNorm(e, f32[1]{2}, f32[1]{3})
       b = LayerNorm(a, f32[4,1]{...}, f32[4,1]{...}, axis=-2, epsilon=1e-12)
       g = GroupNorm(b, f32[4]{...}, f32[4]{...}, groups=2, channel_axis=1, epsilon=0.5)
       y = MeanVarianceNormalization(g, axes=[0,1], epsilon=1e-9)
       output y)",
    R"(input x: i64[1,3]
       c = CAST(x, out_data_type=2)
       s = SQUEEZE(c, squeeze_dims=[0])
       p = PACK(s, s, axis=1)
       a, b = SPLIT_V(p, [1,2], 0)
       d = SHAPE(a, out_type=4)
       one = RESHAPE(f32[1]{7}, [])
       output b
       output d
       output one
       output b
       output x)",
    R"(input x: f32[2]
       q = QUANTIZE(x): u8[2]<0.5,128>
       y = DEQUANTIZE(q)
       output y)",
    R"(input c: bool[1]
       input x: f32[2]
       y = IF(c, x, then_subgraph_index=1, else_subgraph_index=2): f32[2]
       output y
       graph
       input a: f32[2]
       b = NEG(a)
       output b
       graph
       input a: f32[2]
       output a)",
};

std::vector<Tensor> operand_constants(const Graph& graph) {
  std::vector<Tensor> tensors;
  for (const Node* node : graph.nodes()) {
    for (const Value* input : node->inputs) {
      if (input && input->constant) tensors.push_back(input->constant->load());
    }
  }
  return tensors;
}

void expect_round_trip(const char* text, uint64_t largest_plain_file) {
  const TemporaryFolder folder;
  const Model model = parse_model(text);
  write_circle(model, folder / "first", {}, largest_plain_file);
  const Model read = read_circle(folder / "first");
  ASSERT_EQ(read.graphs.size(), model.graphs.size());
  for (size_t i = 0; i < model.graphs.size(); ++i) {
    EXPECT_EQ(to_text(read.graphs[i]), to_text(model.graphs[i]));
    EXPECT_TRUE(std::ranges::equal(operand_constants(read.graphs[i]), operand_constants(model.graphs[i]), identical));
  }
  write_circle(read, folder / "second", {}, largest_plain_file);
  EXPECT_TRUE(file_bytes(folder / "second") == file_bytes(folder / "first")) << text;
}

TEST(CircleRoundTrip, KeepsTheGraphAndGivesTheSameBytes) {
  for (const char* text : round_trip_models) expect_round_trip(text, largest_flatbuffer);
}

TEST(CircleRoundTrip, WorksWithBuffersBehindTheFlatBuffer) {
  for (const char* text : round_trip_models) expect_round_trip(text, 0);
}

}  // namespace
}  // namespace circlet
