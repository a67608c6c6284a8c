// The choice of precisions, and the rewrites that depend on it.
#include "ir/build/builder.h"
#include "passes/forms/choice.h"
#include "passes/pipelines.h"
#include "quantize/precision/choice.h"
#include "quantize/precision/equalization.h"
#include "quantize/precision/layer_config.h"
#include "tests/passes/checks.h"
#include "tests/quantize/support.h"
#include "tests/support/programs.h"

namespace circlet::quantizer {
namespace {

class ThreeLayers : public testing::Test {
 protected:
  /// The names of the operators with 16 bits, if to round these tensors adds these noises.
  std::string widened(const std::map<std::string, double>& noises, const std::set<const Node*>& pinned = {}) const {
    const auto sensitivity = [&](const std::vector<Rounding>& roundings) {
      std::vector<double> found;
      for (const Rounding& each : roundings) {
        std::set<std::string> rounded;
        for (const auto& [node, operand] : each.operands) rounded.insert(node->inputs[operand]->name);
        for (const Value* result : each.results) rounded.insert(result->name);
        double sum = 0;
        for (const auto& [name, noise] : noises) sum += rounded.contains(name) ? noise : 0;
        found.push_back(each.operators.size() > 3 ? sum * together : sum);
      }
      return found;
    };
    const Cycles cycles{least_cycles(model.main(), DType::I8, *target),
                        least_cycles(model.main(), DType::I16, *target)};
    std::string names;
    const std::vector<Candidate> found =
        best_candidates(model.main(), {}, narrow, pinned, sensitivity, cycles, *target, recipe);
    for (const auto& [name, precision] :
         found.at(knee_of(found, recipe.precision.in_8_bits, recipe)).precisions.operators)
      names += precision.dtype == DType::I16 ? name + " " : "";
    return names;
  }

  /// The operators that differ from the default, or are pinned to it.
  std::string pins_in(const std::string& layers, const std::string& defaults = "") const {
    Precisions precisions = uniform_precisions(model.main(), DType::I8, *target, true);
    const std::set<const Node*> pinned =
        apply_layer_config(folder.write("c.json", "{" + defaults + "\"layers\": [" + layers + "]}"), model.main(),
                           DType::I8, *target, precisions, {});
    std::string text;
    for (const auto& [name, pin] : precisions.operators) {
      if (pin.is_per_tensor || pinned.contains(node_named(model, name)))
        text += fmt::format("{}:{}{} ", name, pin.dtype, pin.is_per_tensor ? "/layer" : "");
    }
    return text;
  }

  testing::AssertionResult is_refused(const std::string& cause, const std::string& layers,
                                      const std::string& defaults = "") const {
    const std::string error = error_of([&] { pins_in(layers, defaults); });
    return testing::AssertionResult(error.starts_with(folder / "c.json") && error.find(cause) != error.npos) << error;
  }

  Model model = named_model(R"(input x: f32[1,8]
                               small = FULLY_CONNECTED(x, f32[2,8]{...}, _)
                               norm = NORM(small, axes=[1], centred=1, epsilon=0.001)
                               gate = TANH(norm)
                               medium = FULLY_CONNECTED(gate, f32[16,2]{...}, _)
                               large = FULLY_CONNECTED(medium, f32[16,16]{...}, _)
                               output large)");
  std::shared_ptr<const Target> target = load_target("litert");
  Precisions narrow = uniform_precisions(model.main(), DType::I8, *target, true);
  Recipe recipe;
  /// How much the noises of a whole choice exceed their sum.
  double together = 1;
  TemporaryFolder folder;
};

TEST_F(ThreeLayers, BothSidesOfANoisyTensorAreWidenedWithinTheShare) {
  EXPECT_EQ(widened({{"x", 1e-4}}), "");
  EXPECT_EQ(widened({{"x", 0.01}}), "small ");
  EXPECT_EQ(widened({{"x", 0.01}, {"large", 0.5}}, {node_named(model, "small")}), "large ");
  EXPECT_EQ(widened({{"medium", 0.5}}), "large medium ");
  recipe.precision.max_int16_share = 0.2;
  EXPECT_EQ(widened({{"x", 0.01}, {"medium", 0.01}}), "small ");
}

TEST_F(ThreeLayers, TheFinalistsAreJudgedAsAWhole) {
  EXPECT_EQ(widened({{"x", 1e-4}}), "");
  together = 100;
  EXPECT_EQ(widened({{"x", 1e-4}}), "small ");
}

TEST_F(ThreeLayers, AQuietLayerIsWidenedIfItsConversionsWouldCostMore) {
  model = named_model(R"(input x: f32[256,8]
                         before = TANH(x)
                         layer = FULLY_CONNECTED(before, f32[8,8]{...}, _)
                         after = TANH(layer)
                         output after)");
  for (const auto& [name, expected] : {std::pair("litert", "after before "), {"ethos-u85", "after before layer "}}) {
    target = load_target(name);
    narrow = uniform_precisions(model.main(), DType::I8, *target, true);
    EXPECT_EQ(widened({{"x", 0.1}, {"after", 0.1}}), expected);
  }
}

TEST_F(ThreeLayers, AnOperatorThatARewriteAddsTakesTheTypeOfItsReader) {
  narrow.set(*node_named(model, "medium"), DType::I16);
  narrow.operators.erase("gate");
  narrow.operators.erase("small");
  inherit_precisions(model.main(), narrow);
  EXPECT_EQ(narrow.of(node_named(model, "gate")), DType::I16);
  EXPECT_EQ(narrow.of(node_named(model, "small")), DType::I8);
}

TEST_F(ThreeLayers, AConfigOffersAlternateNamesAndAGranularity) {
  EXPECT_EQ(
      pins_in(
          R"({"names": ["other"], "alternate": {"b": ["small", "large"]}, "dtype": "int16", "granularity": "layer"})"),
      "large:i16/layer small:i16/layer ");
}

TEST_F(ThreeLayers, AConfigMayNameThePiecesOfANormOrALayer) {
  EXPECT_EQ(pins_in(R"({"names": ["norm", "small#transpose#1"], "dtype": "int8"},
                       {"names": ["norm#rsqrt", "large#fully_connected"], "dtype": "int16"})"),
            "large:i16 norm:i16 ");
  for (const std::string name : {"norm#rsqtr", "nrom#rsqrt"}) {
    EXPECT_NE(error_of([&] { pins_in(R"({"dtype": "int16", "name": ")" + name + "\"}"); }).find("has no layer"),
              std::string::npos);
  }
}

TEST_F(ThreeLayers, ANameWinsOverAPatternAndANarrowPatternOverAWideOne) {
  EXPECT_EQ(pins_in(R"({"name": "large", "dtype": "int8"}, {"name": "?a*e", "dtype": "float32"},
                       {"name": "*", "dtype": "int16"})"),
            "gate:f32 large:i8 medium:i16 norm:i16 small:i16 ");
  EXPECT_TRUE(is_refused("no layer that matches", R"({"names": ["small", "conv*"], "dtype": "int16"})"));
  EXPECT_TRUE(is_refused("no layer that matches", R"({"name": "[s]mal?", "dtype": "int16"})"));
  EXPECT_TRUE(
      is_refused("differ on \"gate\"", R"({"name": "g*", "dtype": "int16"}, {"name": "*te", "dtype": "int8"})"));
}

TEST_F(ThreeLayers, AConfigHasTheDefaultsOfOne) {
  EXPECT_EQ(pins_in(R"({"name": "large", "granularity": "channel"}, {"name": "small", "dtype": "int16"})",
                    R"("default_granularity": "layer", "default_quantization_dtype": "int8",)"),
            "gate:i8/layer large:i8 medium:i8/layer norm:i8/layer small:i16/layer ");
  EXPECT_EQ(pins_in(R"({"name": "large", "dtype": "int8"})", R"("default_quantization_dtype": "float32",)"),
            "gate:f32 large:i8 medium:f32 norm:f32 small:f32 ");
  EXPECT_TRUE(is_refused("is int16, but --quantize is int8", "", R"("default_quantization_dtype": "int16",)"));
  EXPECT_TRUE(is_refused("needs a \"dtype\"", R"({"name": "large"})"));
}

TEST_F(ThreeLayers, AConfigMayNameBothResultsOfASplit) {
  model = named_model("input x: f32[2,8] \n a, b = SPLIT(i32[]{0}, x, num_splits=2) \n y = ADD(a, b) \n output y");
  EXPECT_EQ(pins_in(R"({"name": "y", "names": ["a", "b"], "dtype": "int16"})"), "a:i16 y:i16 ");
  EXPECT_TRUE(is_refused("different types", R"({"name": "a", "dtype": "int16"}, {"name": "b", "dtype": "int8"})"));
}

TEST_F(ThreeLayers, NamesakesAreNumberedAsInTheFloatFile) {
  for (const char* name : {"medium", "gate"}) model.main().rename(&value_named(model, name), "large#reshape");
  keep_names_unique(model);
  for (const std::string name : {"large#reshape_1", "large#reshape#1"})
    EXPECT_EQ(pins_in(R"({"dtype": "int16", "name": ")" + name + "\"}"), "large#reshape_1:i16 ");
  EXPECT_EQ(pins_in(R"({"dtype": "int16", "name": "norm#mul_2"})"), "norm:i16 ");
}

TEST_F(ThreeLayers, AConfigThatIsTooDeepOrRepeatsAKeyIsRefused) {
  EXPECT_TRUE(is_refused("nested more than", std::string(200'000, '[') + std::string(200'000, ']')));
  EXPECT_TRUE(is_refused("\"layers\" is given twice", "", R"("layers": [],)"));
}

TEST(Equalization, EvensOutALoudChannelAndKeepsTheValues) {
  const Model source = parse_model(R"(input x: f32[512,4]
                                      y = FULLY_CONNECTED(x, f32[1,4]{0.01,1,1,1}, _)
                                      output y)");
  Model model = source.clone();
  const Tensor x = random_tensor(DType::F32, {512, 4}, 1);
  std::vector<float> row(x.as<float>().begin(), x.as<float>().end());
  for (size_t i = 0; i < row.size(); i += 4) row[i] *= 100;
  const Recipe recipe;
  Statistics seen = observe(model, samples_of({row}), recipe);
  const auto target = load_target("litert");
  equalize_channels(model.main(), Ranges(model, annotate(model), seen, *target, recipe), seen, {{255, 127}, true},
                    recipe);
  EXPECT_LT(seen.tensors.at("x#equalized").range.extremes().width(), seen.tensors.at("x").range.extremes().width() / 8);
  EXPECT_TRUE(same_values(source, model));
}

TEST(Equalization, MovesScalesAcrossARectifierWithNoNewOperator) {
  const Model source = parse_model(R"(input x: f32[64,1]
                                      loud = FULLY_CONNECTED(x, f32[1,1]{100}, _, fused_activation_function=1)
                                      quiet = FULLY_CONNECTED(x, f32[1,1]{-1}, f32[1]{0.5}, fused_activation_function=1)
                                      both = CONCATENATION(loud, quiet, axis=1)
                                      y = FULLY_CONNECTED(both, f32[1,2]{0.01,1}, _)
                                      output y)");
  Model model = source.clone();
  const Tensor x = random_tensor(DType::F32, {64, 1}, 1);
  const SampleSource samples = samples_of({{x.as<float>().begin(), x.as<float>().end()}});
  const Recipe recipe;
  Statistics seen = observe(model, samples, recipe);
  EXPECT_TRUE(equalize_across_layers(model.main(), seen, {{255, 127}, false}, recipe));
  const PerChannel highs = observe(model, samples, recipe, {}, seen).tensors.at("both").channels.high;
  EXPECT_LT(std::ranges::max(highs), 3 * std::ranges::min(highs));
  EXPECT_EQ(model.main().nodes().size(), 4U);
  EXPECT_TRUE(same_values(source, model));
}

/// How many times as loud the loudest channel of `name` is as the quietest, before and after. The values must hold.
std::pair<float, float> spreads_around_equalization(const std::string& text, const std::string& name) {
  const Model source = parse_model("input x: f32[256,1] \n" + text + "\n output y");
  Model model = source.clone();
  keep_names_unique(model);
  const Tensor x = random_tensor(DType::F32, {256, 1}, 1);
  const SampleSource samples = samples_of({{x.as<float>().begin(), x.as<float>().end()}});
  const Recipe recipe;
  Statistics seen = observe(model, samples, recipe);
  const auto spread = [&] {
    const PerChannel highs = observe(model, samples, recipe, {}, seen).tensors.at(name).channels.high;
    return std::ranges::max(highs) / std::ranges::min(highs);
  };
  const float before = spread();
  equalize_across_layers(model.main(), seen, {{255, 127}, true, false, true}, recipe);
  EXPECT_TRUE(same_values(source, model));
  return {before, spread()};
}

TEST(Equalization, MovesScalesThroughGatesSumsAndProducts) {
  const std::string first = "a = FULLY_CONNECTED(x, f32[4,1]{100,0.5,0.4,0.6}, _) \n",
                    last = "\n y = FULLY_CONNECTED(h, f32[1,4]{0.01,1,1,1}, _)";
  for (const char* between :
       {"h = HARD_SWISH(a)", "g = LOGISTIC(a) \n h = MUL(g, a)",
        "b = FULLY_CONNECTED(x, f32[4,1]{50,0.1,0.2,0.3}, _) \n h = ADD(a, b)", "g = TANH(x) \n h = MUL(g, a)"}) {
    const auto [before, after] = spreads_around_equalization(fmt::format("{}{}{}", first, between, last), "h");
    EXPECT_LT(after, before / 8) << between;
  }
  for (const char* between : {"h = MUL(a, a)", "h = ADD(a, 1.0)", "h = GELU(a)", "h = ADD(a, x)"}) {
    const auto [before, after] = spreads_around_equalization(fmt::format("{}{}{}", first, between, last), "h");
    EXPECT_EQ(after, before) << between;
  }
}

/// The second row has `spread` times the variance of the first.
Model quantized_norm(float spread, const std::string& flags) {
  Model model = parse_model("input x: f32[2,2] \n y = NORM(x, axes=[1], centred=1, epsilon=1e-9) \n output y");
  PipelineOptions options = options_from(flags);
  options.samples = samples_of({{-1, 1, -std::sqrt(spread), std::sqrt(spread)}});
  optimize(model, options);
  return model;
}

TEST(IntegerNorms, TakeTheCheapestFormThatHoldsTheirVariances) {
  const auto form = [](float spread) {
    const Model model = quantized_norm(spread, "--target ethos-u85 --quantize int8");
    return Ints{count_of(model, Op::Mul), count_of(model, Op::ReduceMax)};
  };
  EXPECT_EQ(form(15), (Ints{2, 0}));
  EXPECT_EQ(form(17), (Ints{6, 0}));
  EXPECT_EQ(form(101), (Ints{12, 1}));
  EXPECT_EQ(count_of(quantized_norm(101, "--target npu --quantize uint8"), Op::InstanceNorm), 1);
}

Model pinned_norm(const std::string& flags, const std::string& config) {
  Model model = parse_model(R"(input x: f32[1,2,4]
                               t = TANH(x)
                               n = NORM(t, axes=[2], centred=1, epsilon=0.001)
                               p = PRELU(n, f32[4]{0.1,0.2,-0.3,0.4})
                               y = FULLY_CONNECTED(p, f32[2,4]{...}, _)
                               output y)");
  const TemporaryFolder folder;
  PipelineOptions options = options_from(flags + " --config " + folder.write("c.json", config));
  options.samples = samples_of({{-1, 1, 0.5, 2, 0, -2, 1, 0.25}, {2, 1, -0.5, 0, 1, -1, 0.5, 0.25}});
  optimize(model, options);
  return model;
}

TEST(PinnedNorms, StayFloatInAllTheirPieces) {
  for (const char* flags : {"--target ethos-u85 --quantize int8", "--target npu --quantize uint8"}) {
    const Model model = pinned_norm(flags, R"({"layers": [{"name": "n", "dtype": "float32"}]})");
    for (const Node* node : model.main().nodes()) {
      const bool is_piece = stem_of(node->output()->name) == "n" && node->op != Op::Quantize;
      EXPECT_EQ(node->output()->type.dtype == DType::F32, is_piece || node->op == Op::Dequantize) << describe(*node);
    }
    EXPECT_EQ(count_of(model, Op::Dequantize), 1) << flags;
  }
}

TEST(PinnedNorms, HaveOneScaleForEachParameterWithTheGranularityLayer) {
  const auto tensors_with_many_scales = [](const std::string& granularity) {
    const Model model = pinned_norm("--target npu --quantize uint8 --max_int16_share 0",
                                    R"({"default_granularity": ")" + granularity + "\"}");
    int64_t count = 0;
    for (const Node* node : model.main().nodes()) {
      for (const Value* operand : node->inputs)
        count += operand && granularity_of(operand->type) == Granularity::Channel ? 1 : 0;
    }
    return count;
  };
  EXPECT_GE(tensors_with_many_scales("channel"), 4);
  EXPECT_EQ(tensors_with_many_scales("layer"), 0);
}

}  // namespace
}  // namespace circlet::quantizer
