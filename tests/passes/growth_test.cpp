// Folding may copy a shared weight or expand a constant only as far as the model's budget goes.
#include <gtest/gtest.h>

#include "backend/write.h"
#include "ir/text/parser.h"
#include "passes/pipelines.h"
#include "tests/passes/checks.h"

namespace circlet {
namespace {

/// 40 times `step`, in which `#` is the number of the step and `y#` an output.
Model with_repeated_step(const std::string& start, const std::string& step) {
  std::string text = start;
  for (int i = 2; i < 42; ++i) {
    for (const char letter : "\n" + step + "\noutput y#")
      text += letter == '#' ? std::to_string(i) : std::string(1, letter);
  }
  return parse_model(text);
}

int64_t growth_under_o1(Model& model) {
  const auto before = static_cast<int64_t>(plain_circle_size(model));
  optimize(model, {.O1 = true});
  return static_cast<int64_t>(plain_circle_size(model)) - before;
}

TEST(Growth, ASharedWeightIsNotScaledForEachReader) {
  for (const char* step : {"input x#: f32[1,256]\np# = BATCH_MATMUL(x#, w)\ny# = MUL(p#, #.5)",
                           "input x#: f32[1,256]\nv# = MUL(w, #.5)\ny# = FULLY_CONNECTED(x#, v#)"}) {
    const Model source = with_repeated_step("w = f32[256,256]{...}", step);
    Model model = source.clone();
    EXPECT_LT(growth_under_o1(model), 3 << 19) << step;  // A copy for each would be 10 MiB.
    EXPECT_TRUE(same_values(source, model));
  }
}

TEST(Growth, ReadersThatScaleAlikeShareOneCopy) {
  Model model = with_repeated_step("w = f32[256,256]{...}",
                                   "input x#: f32[1,256]\np# = FULLY_CONNECTED(x#, w)\ny# = MUL(p#, 1.5)");
  EXPECT_LE(growth_under_o1(model), 0);
  EXPECT_EQ(count_of(model, Op::Mul), 0);
}

TEST(Growth, ExpandedConstantsShareOneBudget) {
  Model model =
      with_repeated_step("input x: f32[1024,1024]", "e# = BROADCAST_TO(#.5, [1024,1024])\ny# = BATCH_MATMUL(e#, x)");
  EXPECT_LT(growth_under_o1(model), 17 << 20);  // All would be 160 MiB.
  EXPECT_GT(count_of(model, Op::BroadcastTo), 0);
}

}  // namespace
}  // namespace circlet
