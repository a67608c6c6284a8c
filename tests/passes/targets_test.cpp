#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "interpreter/interpreter.h"
#include "ir/text/parser.h"
#include "passes/legalize/legalize.h"
#include "target/legality.h"
#include "target/target_file.h"
#include "tests/passes/checks.h"

namespace circlet {
namespace {

std::string refusal_of(std::string_view graph, const std::string& flags) {
  Model model = parse_model(graph);
  try {
    optimize(model, options_from(flags));
  } catch (const Unsupported& error) {
    return error.what();
  }
  return "";
}

TEST(Targets, SayEachCauseOnceWithACount) {
  EXPECT_EQ(refusal_of(R"(input a: i64[3]
                          input b: i64[3]
                          p = POW(a, b)
                          q = POW(b, p)
                          output q)",
                       "--target one"),
            "it cannot be written for target one:\n"
            "  node \"p\" (POW) and 1 more: the target does not take it on i64");
}

TEST(Targets, RefuseQuantizedWeightsOnPlainIntegers) {
  const std::string refusal =
      refusal_of("input x: u64[1,2]\n input w: i8[2,2]<0.5,0>\n y = FULLY_CONNECTED(x, w)\n output y", "--target one");
  EXPECT_NE(refusal.find("(FULLY_CONNECTED): the target does not take it"), refusal.npos) << refusal;
}

TEST(Targets, DoNotNarrowFloat64) {
  const std::string refusal = refusal_of("input x: f64[3]\n y = EXP(x)\n output y", "--target one");
  EXPECT_TRUE(refusal.ends_with("(EXP): the target does not take it on f64")) << refusal;
}

TEST(Targets, NpuNamesTheDynamicDimensionsAndTheFlags) {
  EXPECT_EQ(refusal_of("input x: f32[batch,3,n]\n y = EXP(x)\n output y", "--target npu"),
            "it cannot be written for target npu:\n"
            "  input \"x\": the target needs static shapes: put your sizes into --dim batch=1,n=1");
}

TEST(Targets, OnertRefusesAnOutputWhoseShapeIsNotKnownBeforehand) {
  const std::string refusal =
      refusal_of("input n: i32[]\n r = RANGE(0, n, 1)\n y = NEG(r)\n output y", "--target onert");
  EXPECT_NE(refusal.find("output \"y\": its shape is known only once node \"r\" (RANGE) has run"), refusal.npos)
      << refusal;
}

TEST(Targets, ListViolationsWithoutRewriting) {
  const Model model = parse_model(R"(input x: f32[2,2,2,2,2]
                                     up = CEIL(x)
                                     y = MAXIMUM(up, x)
                                     output y)");
  EXPECT_EQ(find_violations(*load_target("onert"), model),
            (std::vector<std::string>{"node \"up\" (CEIL): the target does not take this operator",
                                      "node \"y\" (MAXIMUM): the target does not take it at rank 5"}));
}

TEST(Targets, ErfIsAccurateRelativeToItsValue) {
  std::vector<float> points;
  for (float x = 1e-30F; x < 100; x *= x < 0.01F ? 3 : 1.002F) points.insert(points.end(), {x, -x});
  Model model = parse_model(fmt::format("input x: f32[{}]\n y = Erf(x)\n output y", points.size()));
  optimize(model, {.target = load_target("one")});
  ASSERT_EQ(count_of(model, Op::Erf), 0);
  const std::vector inputs{Tensor::of({std::ssize(points)}, points)};
  const std::vector<double> results = Interpreter(model, {Mode::Reference}).run(inputs)[0].to_doubles();
  for (size_t i = 0; i < points.size(); ++i)
    ASSERT_NEAR(results[i] / std::erf(double{points[i]}), 1, 4e-7) << points[i];
}

TEST(Targets, TransposesOfSixAxesTakeTwoStepsButForOne) {
  const Target npu = *load_target("npu");
  const Stage make_legal{{{"legalize", pattern_pass(legalization_rules(npu, false))}}};
  for (Ints perm = iota(0, 6); std::ranges::next_permutation(perm).found && perm[0] == 0;) {
    Model model = parse_model(fmt::format("input x: f32[2,2,2,2,2,2]\n y = TRANSPOSE(x, {})\n output y", perm));
    run_stage(make_legal, model);
    EXPECT_LE(count_of(model, Op::Transpose), (perm == Ints{0, 4, 3, 2, 1, 5} ? 3 : 2)) << to_string(perm);
    EXPECT_TRUE(find_violations(npu, model).empty());
  }
}

}  // namespace
}  // namespace circlet
