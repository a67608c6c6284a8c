#include <gtest/gtest.h>

#include <map>

#include "compare/comparison_report.h"
#include "interpreter/evaluate.h"
#include "ir/text/parser.h"
#include "ir/text/printer.h"
#include "report/text.h"

namespace circlet {
namespace {

ComparisonReport probe_texts(const std::string& a, const std::string& b) {
  const std::string input = "input x: f32[4,3]\n";
  ComparisonReport report = compare_and_probe({"a", parse_model(input + a)}, {"b", parse_model(input + b)});
  report.locate({});
  return report;
}

struct DivergenceCase {
  std::string what, a, b, tensor;
  /// Of the cut-down B.
  size_t operators;
};

TEST(Divergence, BlamesNoValidRewrite) {
  const std::string layer = "w = f32[2,3]{1,2,3,4,5,6}\n";
  const std::string scaled =
      layer + "t = TANH(x)\n n = MUL(t, f32[3]{2,-1,4})\n f = FULLY_CONNECTED(n, w)\n y = SIN(f)\n output y";
  const std::vector<DivergenceCase> cases{
      {"the first of several", "p = TANH(x)\n q = EXP(p)\n r = SIN(q)\n y = NEG(r)\n output y",
       "p = TANH(x)\n q = COS(p)\n r = SIN(q)\n y = NEG(r)\n output y", "q", 1},
      {"an output", "p = TANH(x)\n y = EXP(p)\n output y", "p = TANH(x)\n y = COS(p)\n output y", "y", 1},
      {"an output of another shape", "p = TANH(x)\n y = EXP(p)\n output y",
       "p = TANH(x)\n y = TRANSPOSE(p, [1,0])\n output y", "y", 1},
      {"transposed", "p = TANH(x)\n q = EXP(p)\n y = SIN(q)\n output y",
       "t = TRANSPOSE(x, [1,0])\n p = TANH(t)\n q = COS(p)\n u = TRANSPOSE(q, [1,0])\n y = SIN(u)\n output y", "q", 3},
      {"reshaped", "p = TANH(x)\n y = EXP(p)\n output y",
       "t = RESHAPE(x, [2,6])\n p = TANH(t)\n u = RESHAPE(p, [4,3])\n y = COS(u)\n output y", "y", 3},
      {"permuted channels", "p = TANH(x)\n y = EXP(p)\n output y",
       "t = GATHER(x, [2,0,1], axis=1)\n p = TANH(t)\n u = GATHER(p, [1,2,0], axis=1)\n y = COS(u)\n output y", "y", 3},
      {"a folded scale", scaled,
       "t = TANH(x)\n n = ADD(t, 0.0)\n f = FULLY_CONNECTED(n, f32[2,3]{2,-2,12,8,-5,25})\n y = SIN(f)\n output y", "f",
       2},
      {"a wrong scale", scaled,
       layer + "t = TANH(x)\n n = MUL(t, f32[3]{2,-1,5})\n f = FULLY_CONNECTED(n, w)\n y = SIN(f)\n output y", "n", 1},
      {"a name on another tensor", "p = NEG(x)\n q = TANH(p)\n r = EXP(q)\n y = SIN(r)\n output y",
       "p = TANH(x)\n q = NEG(p)\n r = COS(q)\n y = SIN(r)\n output y", "r", 1},
      {"behind a mask", "p = TANH(x)\n q = ADD(p, f32[3]{0,0,-1e30})\n y = SOFTMAX(q, beta=1.0)\n output y",
       "p = SIN(x)\n q = ADD(p, f32[3]{0,0,-1e30})\n y = SOFTMAX(q, beta=1.0)\n output y", "p", 1},
  };
  for (const auto& [what, a, b, tensor, operators] : cases) {
    const ComparisonReport report = probe_texts(a, b);
    ASSERT_TRUE(report.divergence && report.divergence->reproducer) << what;
    EXPECT_EQ(report.divergence->a.tensor, tensor) << what;
    const Graph& cut = report.divergence->reproducer->models.b.main();
    EXPECT_EQ(cut.nodes().size(), operators) << what << "\n" << to_text(cut);
  }
}

TEST(Divergence, MatchesByOriginWhereNamesAreLost) {
  const Model a = parse_model("input x: f32[4,3]\n p = TANH(x)\n q = EXP(p)\n y = SIN(q)\n output y");
  Model b = parse_model("input x: f32[4,3]\n p = TANH(x)\n q = COS(p)\n y = SIN(q)\n output y");
  for (const Node* node : b.main().nodes()) b.main().rename(node->output(), fmt::format("t{}", node->id));
  ComparisonReport report = compare_and_probe({"a", a}, {"b", b});
  report.locate({});
  ASSERT_TRUE(report.divergence);
  EXPECT_EQ(report.divergence->b.tensor, "t1");
  EXPECT_EQ(report.divergence->a.operators, std::vector<std::string>{"node \"q\" (EXP)"});
  EXPECT_EQ(report.divergence->b.operators, std::vector<std::string>{"node \"q\" (COS)"});
}

TEST(LayoutMapping, TranslatesBothWays) {
  const Tensor a = parse_tensor("f32[1,3,2]{1,2,3,4,5,6}"), b = parse_tensor("f32[2,1,3]{5,1,3,6,2,4}");
  const LayoutMapping mapping = find_layout_mapping(a, b, {});
  ASSERT_TRUE(mapping.translates());
  Graph graph;
  Builder builder(graph, evaluate);
  EXPECT_TRUE(identical(mapping.to_b(builder.constant(a)).tensor(), b));
  EXPECT_TRUE(identical(mapping.to_a(builder.constant(b)).tensor(), a));
  const Tensor symmetric = parse_tensor("f32[2,2]{1,2,2,3}");
  EXPECT_FALSE(find_layout_mapping(symmetric, symmetric, {}).translates());
}

TEST(NormProbes, FindAnEpsilonThatNoInputShows) {
  // The variance of h is large whatever x is.
  const std::string before = "t = TANH(x)\n h = ADD(t, f32[3]{-30,0,30})\n";
  const std::string decomposed = before + R"(m = MEAN(h, [1], keep_dims=1)
      d = SUB(h, m)
      s = MUL(d, d)
      v = MEAN(s, [1], keep_dims=1)
      e = ADD(v, 1e-12)
      r = SQRT(e)
      y = DIV(d, r)
      output y)";
  const auto whole = [&](std::string_view epsilon) {
    return before + fmt::format("y = NORM(h, axes=[1], centred=1, epsilon={})\n output y", epsilon);
  };
  const ComparisonReport right = probe_texts(decomposed, whole("1e-12"));
  EXPECT_EQ(right.outcome(), Outcome::Equal);
  EXPECT_EQ(right.probed_norms, 1);
  for (const char* epsilon : {"1e-5", "1e-11", "0.0"}) {
    const ComparisonReport wrong = probe_texts(decomposed, whole(epsilon));
    EXPECT_EQ(wrong.comparison.outcome(), Outcome::Equal) << epsilon;
    ASSERT_TRUE(wrong.mismatch) << epsilon;
    EXPECT_EQ(wrong.mismatch->norm, "node \"r\" (SQRT)");
  }
}

TEST(NormProbes, ExemptOnlyATinyEpsilonThatMovesInsideAsItsSquare) {
  // The variance of h is large whatever x is.
  const std::string before = "t = TANH(x)\n h = ADD(t, f32[3]{-30,0,30})\n";
  const auto outside = [&](std::string_view epsilon) {
    return before + fmt::format(R"(m = MEAN(h, [1], keep_dims=1)
        d = SUB(h, m)
        s = MUL(d, d)
        v = MEAN(s, [1], keep_dims=1)
        r = SQRT(v)
        e = ADD(r, {})
        y = DIV(d, e)
        output y)",
                                epsilon);
  };
  const auto inside = [&](float epsilon) {
    return before + fmt::format("y = NORM(h, axes=[1], centred=1, epsilon={:.9e})\n output y", epsilon);
  };
  const ComparisonReport moved = probe_texts(outside("1e-9"), inside(1e-9F * 1e-9F));
  EXPECT_EQ(moved.outcome(), Outcome::Equal);
  EXPECT_EQ(moved.moved_epsilons, std::vector<std::string>{"node \"r\" (SQRT)"});
  EXPECT_NE(value_test_outcome(moved).find("moved inside the root: node \"r\" (SQRT)"), std::string::npos);
  EXPECT_TRUE(probe_texts(outside("1e-9"), outside("1e-9")).moved_epsilons.empty());
  for (const auto& [a, b] : {std::pair{outside("1e-9"), inside(1e-12F)},
                             {outside("1e-9"), outside("2e-8")},
                             {outside("2e-8"), inside(2e-8F * 2e-8F)}}) {
    const ComparisonReport wrong = probe_texts(a, b);
    ASSERT_TRUE(wrong.mismatch) << b;
    EXPECT_EQ(wrong.mismatch->sample().name, "a spread of 2e-5");
  }
}

TEST(LayoutMapping, LooksPastOutliersOfEitherSign) {
  for (const char* outlier : {"-1e9", "-1000", "1e9"}) {
    const auto with = [&](double last) { return parse_tensor(fmt::format("f32[4]{{{},0,1,{}}}", outlier, last)); };
    EXPECT_EQ(find_layout_mapping(with(0.5), with(0.51), {}).kind, MatchKind::Unlike) << outlier;
  }
}

TEST(Scores, MatchValuesWorkedByHand) {
  const std::vector<double> a{1, 2, 4, 5, 10, 0}, b{0, 2, 4, 11, 9, 0.0};
  const std::map<std::string_view, double> expected{{"mae", 8 / 6.0},  {"mape", 230 / 6.0}, {"mpeir", 0.6},
                                                    {"mse", 38 / 6.0}, {"top1_match", 0},   {"top5_match", 1}};
  for (const Score& score : all_scores()) EXPECT_DOUBLE_EQ(score.of(a, b), expected.at(score.key)) << score.key;
  EXPECT_DOUBLE_EQ(all_scores().back().of(a, {0, 2, 4, 11, 9, 1}), 0.8);
}

}  // namespace
}  // namespace circlet
