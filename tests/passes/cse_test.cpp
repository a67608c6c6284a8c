#include <gtest/gtest.h>

#include "ir/text/parser.h"
#include "tests/passes/checks.h"

namespace circlet {
namespace {

TEST(Cse, LayersThatShareLargeWeightsStillDoAfterTransposingThem) {
  const Model source = parse_model(R"(
    input x: f32[2,160]
    shared = f32[160,160]{...}
    a = BATCH_MATMUL(x, shared)
    b = BATCH_MATMUL(a, shared)
    y = BATCH_MATMUL(b, f32[160,160]{...})
    output y)");
  Model model = source.clone();
  optimize(model, options_from("--O1"));
  const std::vector<const Node*> layers = model.main().nodes();
  ASSERT_EQ(count_of(model, Op::FullyConnected), 3);
  EXPECT_EQ(layers[0]->inputs[1], layers[1]->inputs[1]);
  EXPECT_NE(layers[0]->inputs[1], layers[2]->inputs[1]);
  EXPECT_TRUE(same_values(source, model));
}

}  // namespace
}  // namespace circlet
