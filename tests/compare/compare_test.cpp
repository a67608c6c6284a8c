#include "compare/compare.h"

#include <gtest/gtest.h>

#include "compare/metrics/error_bound.h"
#include "ir/text/parser.h"

namespace circlet {
namespace {

Comparison compare_texts(const std::string& a, const std::string& b, const std::vector<DataSet>& data = {}) {
  return compare_models({"a", parse_model(a)}, {"b", parse_model(b)}, {}, data);
}

/// The verdict on the first output, and for a mismatch the input that showed it.
std::string verdict_on(const std::string& a, const std::string& b, const std::vector<DataSet>& data = {}) {
  const Comparison comparison = compare_texts(a, b, data);
  if (comparison.outcome() == Outcome::Undecided) return "undecided";
  const Verdict verdict = comparison.summary(0)->verdict;
  return to_string(verdict) + (is_mismatch(verdict) ? " on " + comparison.samples.back().name : "");
}

/// A LayerNorm in which `variance` defines v from x, its mean m and their difference d.
std::string decomposed_norm(std::string_view epsilon,
                            std::string_view variance = "s = SQUARE(d)\n v = MEAN(s, [1], keep_dims=1)") {
  return fmt::format(R"(input x: f32[6,100]
                        m = MEAN(x, [1], keep_dims=1)
                        d = SUB(x, m)
                        {}
                        e = ADD(v, {})
                        r = RSQRT(e)
                        y = MUL(d, r)
                        output y)",
                     variance, epsilon);
}

std::string one_operator(std::string_view call, std::string_view type = "f32[4,8]") {
  return fmt::format("input x: {}\n y = {}\n output y", type, call);
}

std::string whole_norm(std::string_view epsilon) {
  return one_operator(fmt::format("NORM(x, axes=[1], centred=1, epsilon={})", epsilon), "f32[6,100]");
}

TEST(Metrics, MatchValuesWorkedByHand) {
  const Metrics metrics = measure(parse_tensor("f32[2]{3,4}"), parse_tensor("f32[2]{4,3}"));
  EXPECT_EQ(metrics.absolute, 1);
  EXPECT_EQ(metrics.relative, 0.25);
  EXPECT_EQ(metrics.peir, 1);
  EXPECT_DOUBLE_EQ(metrics.cosine, 0.96);
}

TEST(Metrics, ToleranceDecides) {
  const std::vector<std::tuple<std::string, std::string, bool>> cases{
      {"f32[2]{0,10}", "f32[2]{0.0009,10}", true},
      {"f32[2]{0,10}", "f32[2]{0.0011,10}", false},
      {"f32[1]{1e-6}", "f32[1]{1.00001e-6}", true},
      {"f32[1]{1e-6}", "f32[1]{2e-6}", false},
      {"f32[2]{0,0}", "f32[2]{0,1e-7}", true},
      {"f32[2]{0,0}", "f32[2]{0,1e-3}", false},
      {"f32[3]{nan,-inf,1}", "f32[3]{nan,-inf,1}", true},
      {"f32[3]{nan,-inf,1}", "f32[3]{nan,-inf,2}", false},
      {"f32[2]{nan,1}", "f32[2]{1,nan}", false},
      {"f32[1]{inf}", "f32[1]{-inf}", false},
      // Masks and outliers, however many, leave the others their own scale.
      {"f32[3]{-1e9,0,1}", "f32[3]{-1e9,0.001,1}", false},
      {"f32[3]{-1e9,0,1}", "f32[3]{-1.00001e9,0.00001,1}", true},
      {"f32[3]{-1e9,0,1}", "f32[3]{-1.001e9,0,1}", false},
      {"f32[4]{-1e4,-10001,-9999,0.5}", "f32[4]{-1e4,-10001,-9999,0.501}", false},
      {"f32[4]{-3.4e38,-1e4,0,1}", "f32[4]{-3.4e38,-9990,0,1}", false},
      {"f32[3]{-100,0,1}", "f32[3]{-100,0.001,1}", false},
      {"f32[3]{-1e9,-1e9,0}", "f32[3]{-1e9,-1e9,0.001}", false},
      {"f32[3]{1e9,1e-6,2e-6}", "f32[3]{1e9,2e-6,1e-6}", false},
      {"f16[3]{-65504,0,1}", "f16[3]{-65504,0.1,1}", false},
      {"f32[7]{0,1,1,1,10,100,1e3}", "f32[7]{0,1,1,1.01,10,100,1e3}", false},
      // What is small by chance or by cancellation keeps the error of the rest.
      {"f32[3]{3,1e3,-2e3}", "f32[3]{3.01,1e3,-2e3}", true},
      {"f32[3]{1e-6,-1e-6,100}", "f32[3]{-1e-5,1e-5,100}", true},
      {"f32[6]{0,0,0,0,300,1e4}", "f32[6]{0,0,0,0,300.1,1e4}", true},
      {"i64[2]{0,9007199254740992}", "i64[2]{0,9007199254740993}", false},
  };
  for (const auto& [expected, actual, equal] : cases) {
    const Tensor a = parse_tensor(expected), b = parse_tensor(actual);
    const auto [error, allowed] = ErrorBound(a, {}).worst(b);
    EXPECT_EQ(error <= allowed, equal) << expected << " " << actual;
  }
}

TEST(Compare, FindsAChangedEpsilon) {
  EXPECT_EQ(verdict_on(whole_norm("1e-5"), whole_norm("1e-7")), "different on run 2 (tiny spread)");
}

TEST(Compare, FindsAnUnstableVariance) {
  const std::string cancelling = decomposed_norm("1e-5", R"(s = SQUARE(x)
                                                         q = MEAN(s, [1], keep_dims=1)
                                                         n = SQUARE(m)
                                                         v = SUB(q, n))");
  EXPECT_EQ(verdict_on(decomposed_norm("1e-5"), cancelling), "unstable on run 3 (large offset)");
  EXPECT_EQ(verdict_on(whole_norm("1e-5"), cancelling), "unstable on run 3 (large offset)");
}

TEST(Compare, PassesValidRewrites) {
  for (const char* epsilon : {"1e-5", "1e-12"}) {
    std::string by_sum = decomposed_norm(epsilon);
    by_sum.replace(by_sum.find("m = MEAN(x"), 10, "t = MUL(x, 0.01)\n m = SUM(t");
    EXPECT_EQ(verdict_on(decomposed_norm(epsilon), whole_norm(epsilon)), "equal");
    EXPECT_EQ(verdict_on(whole_norm(epsilon), decomposed_norm(epsilon)), "equal");
    EXPECT_EQ(verdict_on(whole_norm(epsilon), by_sum), "equal");
  }
}

TEST(Compare, AnIllConditionedInputNeitherPassesNorHidesAMismatch) {
  const DataSet flat{"flat", {Tensor::filled(DType::F32, {6, 100}, 3)}};
  const DataSet normal{"normal", {random_tensor(DType::F32, {6, 100}, 1)}};
  std::string off = decomposed_norm("1e-12");
  off.replace(off.find("d = SUB(x, m)"), 13, "c = SUB(x, m)\n d = ADD(c, 1e-8)");
  EXPECT_EQ(verdict_on(decomposed_norm("1e-12"), off, {flat}), "undecided");
  EXPECT_EQ(verdict_on(decomposed_norm("1e-12"), off, {flat, normal}), "equal");
  off.replace(off.find("y = MUL(d, r)"), 13, "z = MUL(d, r)\n y = MUL(z, 1.01)");
  EXPECT_EQ(verdict_on(decomposed_norm("1e-12"), off, {flat, normal}), "different on normal");
}

TEST(Compare, FindsPaddingThatOnlyNegativeValuesShow) {
  const std::string padded = "input x: f32[64]\n p = PAD(x, i32[1,2]{1,1})\n y = REDUCE_MAX(p, [0])\n output y";
  EXPECT_EQ(verdict_on(one_operator("REDUCE_MAX(x, [0])", "f32[64]"), padded), "different on run 4 (all negative)");
}

TEST(Compare, IntegersAreExactButATieIsSettledInFloat64) {
  EXPECT_EQ(verdict_on(one_operator("ADD(x, 1000000)", "i32[4]"), one_operator("ADD(x, 1000001)", "i32[4]")),
            "different on run 1 (normal)");
  const std::string shifted = "input x: f32[2]\n s = ADD(x, 8.0)\n y = ARG_MAX(s, 0, output_type=2)\n output y";
  EXPECT_EQ(verdict_on(one_operator("ARG_MAX(x, 0, output_type=2)", "f32[2]"), shifted,
                       {{"tie", {parse_tensor("f32[2]{1,1.0000001}")}}}),
            "approximate");
}

TEST(Compare, AMaskHidesNoDifferenceAndNoInstability) {
  for (const char* mask : {"0,0,0,-1e9", "0,-1e4,-1e4,-1e4", "0,0,-3.4e38,-3.4e38", "0,0,0,1e6"}) {
    const auto masked = [&](std::string_view body) {
      return fmt::format("input x: f32[4]\n {}\n y = ADD(t, f32[4]{{{}}})\n output y", body, mask);
    };
    const std::string tanh = masked("t = TANH(x)");
    EXPECT_EQ(verdict_on(tanh, masked("t = LOGISTIC(x)")), "different on run 1 (normal)") << mask;
    EXPECT_EQ(verdict_on(tanh, masked("n = NEG(x)\n h = TANH(n)\n t = NEG(h)")), "equal") << mask;
    EXPECT_EQ(verdict_on(tanh, masked("h = TANH(x)\n s = ADD(h, 1e6)\n t = SUB(s, 1e6)")), "unstable on run 1 (normal)")
        << mask;
  }
}

TEST(Compare, FindsFactorsMergedBeforeAStep) {
  const auto with = [](std::string_view type, std::string_view scaling, std::string_view step) {
    return fmt::format("input x: {}\n f = CAST(x, out_data_type=0)\n {}\n {}\n output y", type, scaling, step);
  };
  for (const char* type : {"i64[4]", "i32[]", "u8[2]", "f32[3]"}) {
    for (const char* step :
         {"y = CAST(d, out_data_type=4)", "y = FLOOR(d)", "y = GREATER_EQUAL(d, 15.0)", "w = FLOOR(d)\n y = SIN(w)"}) {
      const std::string source = with(type, "m = MUL(f, 3.0)\n d = DIV(m, 41.0)", step);
      EXPECT_TRUE(verdict_on(source, with(type, "d = MUL(f, 0.07317073)", step)).ends_with("near a step"))
          << type << step;
      EXPECT_EQ(verdict_on(source, with(type, "m = MUL(f, 6.0)\n d = DIV(m, 82.0)", step)), "equal") << type << step;
    }
  }
}

TEST(Compare, FindsAnIntegerThresholdFarFromZero) {
  EXPECT_EQ(verdict_on(one_operator("GREATER(x, 1000)", "i32[2]"), one_operator("GREATER(x, 1001)", "i32[2]")),
            "different on whole numbers near a step");
}

TEST(Compare, RoundingExcusesAStepOnlyWhereTheReferenceIsUnstable) {
  const auto on = [](std::string_view a, std::string_view b, const std::string& input) {
    const auto model = [&](std::string_view body) { return fmt::format("input x: f32[2]\n {}\n output y", body); };
    return verdict_on(model(a), model(b), {{"it", {parse_tensor(input)}}});
  };
  const char *plain = "y = GREATER(x, 0.5)", *lossy = "s = ADD(x, 1e6)\n t = SUB(s, 1e6)\n y = GREATER(t, 0.5)";
  EXPECT_EQ(on(plain, lossy, "f32[2]{0.51,2}"), "unstable on it");
  EXPECT_EQ(on(plain, lossy, "f32[2]{0.500001,2}"), "approximate");
  // On whole numbers IEEE 754 leaves one right answer, although in float64 these two agree.
  EXPECT_EQ(on("y = CAST(x, out_data_type=2)", "d = DIV(x, 41.0)\n m = MUL(d, 41.0)\n y = CAST(m, out_data_type=2)",
               "f32[2]{1,41}"),
            "unstable on it");
}

TEST(Compare, TiesOfArgMaxAreNoMismatch) {
  // The first row of the table has two scores within rounding, and no float input could be nudged to show it.
  const auto best_of = [](std::string_view shift) {
    return fmt::format(R"(input i: i32[64]
                          e = GATHER(f32[2,3]{{0.5,0.5000001,0,0,1,2}}, i)
                          t = SIN(e)
                          s = ADD(t, {})
                          y = ARG_MAX(s, 1, output_type=2)
                          output y)",
                       shift);
  };
  const DataSet ties{"ties", {Tensor::of<int32_t>({64}, concatenated(std::vector(8, 0), std::vector(56, 1)))}};
  EXPECT_EQ(verdict_on(best_of("0.0"), best_of("8.0"), {ties}), "approximate");
}

TEST(Compare, AnotherShapeTypeOrCountIsDifferent) {
  const std::string a = one_operator("RESHAPE(x, [4,8])");
  for (const std::string& b :
       {one_operator("RESHAPE(x, [8,4])"), one_operator("CAST(x, out_data_type=10)"), a + "\n output x"}) {
    EXPECT_EQ(compare_texts(a, b).outcome(), Outcome::Different) << b;
  }
  EXPECT_THROW(compare_texts(a, one_operator("NEG(x)", "f32[4,9]")), Error);
}

TEST(Compare, MatchesByNameAndElseByPosition) {
  const std::string body = "p = SUB(a, b)\n q = MUL(a, b)\n";
  const std::string model = "input a: f32[3]\n input b: f32[3]\n" + body + "output p\n output q";
  EXPECT_EQ(verdict_on(model, "input b: f32[3]\n input a: f32[3]\n" + body + "output q\n output p"), "equal");
  EXPECT_EQ(
      verdict_on(model, "input b: f32[3]\n input c: f32[3]\n q = SUB(b, c)\n r = MUL(b, c)\n output q\n output r"),
      "equal");
}

TEST(Compare, SkipsInputsOnWhichTheFirstModelIsNotFinite) {
  const Comparison some = compare_texts(one_operator("LOG(x)"), one_operator("LOG(x)"));
  EXPECT_EQ(some.outcome(), Outcome::Equal);
  EXPECT_EQ(some.samples[0].why_skipped, "the first model's output is not finite");
  EXPECT_EQ(verdict_on(one_operator("DIV(x, 0.0)"), one_operator("NEG(x)")), "undecided");
  EXPECT_EQ(verdict_on(one_operator("NEG(x)"), one_operator("SQRT(x)")), "different on run 1 (normal)");
}

TEST(Compare, FindsDimensionsThatTheModelTakes) {
  const std::string single = one_operator("RESHAPE(x, [1,8])", "f32[n,8]");
  EXPECT_EQ(verdict_on(single, single), "equal");
  EXPECT_EQ(verdict_on(one_operator("NEG(x)", "f32[n,8]"), one_operator("NEG(x)", "f32[3,8]")), "equal");
  EXPECT_EQ(verdict_on(one_operator("RESHAPE(x, [-1,8])", "f32[n,8]"), single), "different on run 1 (normal)");
}

TEST(CompareWithData, CountsInQuantizationSteps) {
  const Model model = parse_model("input x: f32[2]\n q = QUANTIZE(x): i8[2]<0.5,0>\n y = DEQUANTIZE(q)\n output y");
  const auto against = [&](std::string_view stored) {
    return compare_with_data({"a", model}, {{"set", {parse_tensor("f32[2]{1,2}")}, {parse_tensor(stored)}}});
  };
  EXPECT_EQ(against("f32[2]{1.5,2}").outcome(), Outcome::Equal);
  EXPECT_EQ(against("f32[2]{2,2}").summary(0)->reason, "apart by 2 quantization steps");
}

}  // namespace
}  // namespace circlet
