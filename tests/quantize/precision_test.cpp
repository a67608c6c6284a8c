// The choice of precisions, and the rewrites that depend on it.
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
  /// The names of the operators with 16 bits, if each part is as noisy as that of its first operator's name.
  std::string widened(const std::map<std::string, double>& noises, const std::set<const Node*>& pinned = {}) const {
    const auto sensitivity = [&](const std::vector<Part>& parts) {
      std::vector<double> found;
      for (const Part& part : parts)
        found.push_back(noises.contains(part[0]->output()->name) ? noises.at(part[0]->output()->name) : 0);
      return found;
    };
    std::string names;
    for (const auto& [name, precision] :
         widened_where_needed(model.main(), narrow, pinned, sensitivity, *target, recipe).operators)
      names += precision.dtype == DType::I16 ? name + " " : "";
    return names;
  }

  std::string pins_in(const std::string& layers) const {
    std::map<std::string, std::string> sorted;
    for (const auto& [node, pin] :
         read_layer_config(folder.write("c.json", "{\"layers\": [" + layers + "]}"), model.main(), {}))
      sorted[node->output()->name] = to_string(pin.dtype) + (pin.is_per_tensor ? "/layer" : "");
    std::string text;
    for (const auto& [name, pin] : sorted) text += name + ":" + pin + " ";
    return text;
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
  TemporaryFolder folder;
};

TEST_F(ThreeLayers, TheNoisiestForTheirWorkAreWidenedWithinTheShare) {
  EXPECT_EQ(widened({{"small", 0.01}, {"medium", 0.01}, {"large", 0.5}}), "medium small ");
  EXPECT_EQ(widened({{"small", 0.01}, {"medium", 1e-5}}), "small ");
  EXPECT_EQ(widened({{"small", 0.01}, {"norm", 0.01}}, {node_named(model, "small")}), "gate norm ");
  recipe.precision.max_int16_share = 1;
  EXPECT_EQ(widened({{"large", 0.5}}), "large ");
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
  EXPECT_TRUE(equalize_channels(model.main(), Ranges(model, annotate(model), seen, *target, recipe), seen,
                                {{255, 127}, true}, recipe));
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

}  // namespace
}  // namespace circlet::quantizer
