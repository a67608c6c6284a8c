// --quantize, --weights and --kv_cache as a user runs them. tests/interop has outside judges for their values.
#include <gtest/gtest.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "backend/write.h"
#include "data/data_sets.h"
#include "frontend/read.h"
#include "ir/text/parser.h"
#include "tests/support/programs.h"

namespace circlet {
namespace {

class LossyCommand : public testing::Test {
 protected:
  /// Channel 0 of the input is a hundred times as large as the others, and has small weights.
  LossyCommand() {
    const Tensor weights = random_tensor(DType::F32, {32, 32}, 1);
    for (int64_t row = 0; row < 32; ++row) weights.as<float>()[row * 32] /= 100;
    Model model = parse_model(R"(
        input x: f32[64,32]
        first = FULLY_CONNECTED(x, f32[32,32]{...}, _)
        gated = TANH(first)
        y = FULLY_CONNECTED(gated, f32[32,32]{...}, _)
        output y)");
    model.main().set_input(model.main().nodes()[0], 1, model.main().add_constant("w", weights));
    write_circle(model, layers);
    write_samples([](std::span<float> x) {
      for (size_t i = 0; i < x.size(); ++i) x[i] *= i % 32 == 0 ? 20 : 0.2F;
    });
  }

  /// Six to calibrate on, and six others to measure on.
  void write_samples(void (*shape)(std::span<float>)) const {
    for (int seed = 0; seed < 12; ++seed) {
      const Tensor x = random_tensor(DType::F32, {64, 32}, seed + 2);
      shape(x.as<float>());
      write_inputs({x}, fmt::format("{}/test_data_set_{}", seed < 6 ? samples : unseen, seed % 6));
    }
  }

  std::string printed_by(const std::string& program, const std::vector<std::string>& arguments, int status = 0) const {
    const ProgramResult result = run_program(program, arguments);
    EXPECT_EQ(result.status, status) << result.out << result.err;
    return result.out + result.err;
  }
  std::string quantized(std::vector<std::string> flags, int status = 0) const {
    return printed_by("circle2circle", concatenated(std::move(flags), {"--calibration", samples, layers, result}),
                      status);
  }
  double sqnr() const {
    const std::string json = printed_by("value-test", {layers, result, "--data", unseen, "--min_sqnr=-10", "--json"});
    return nlohmann::json::parse(json)["quantization"]["outputs"][0]["sqnr_db"];
  }
  static testing::AssertionResult has(const std::string& text, const std::string& part) {
    return testing::AssertionResult(text.find(part) != text.npos) << part << " is not in:\n" << text;
  }

  TemporaryFolder folder;
  const std::string layers = folder / "layers.circle", samples = folder / "samples", unseen = folder / "unseen",
                    result = folder / "result.circle";
  const std::string decoder = "res/decoder/model.onnx";
};

TEST_F(LossyCommand, AnOutlierChannelIsEvenedOut) {
  const std::string summary = quantized({"--quantize=uint8"}), bytes = file_bytes(result);
  // At the scale of channel 0, the others would have three codes, and keep less than 10 dB.
  EXPECT_GT(sqnr(), 30);
  for (const char* part : {"multiply-adds: 100 % u8", "SQNR of \"y\"", "the worst of"}) EXPECT_TRUE(has(summary, part));
  quantized({"--quantize=uint8"});
  EXPECT_TRUE(file_bytes(result) == bytes);
}

TEST_F(LossyCommand, TheThresholdSetsTheVerdict) {
  quantized({"--quantize=int16", "--report", folder / "made.html"});
  EXPECT_TRUE(has(printed_by("value-test",
                             {layers, result, "--data", samples, "--min_sqnr=40", "--report", folder / "tested.html"}),
                  "close enough"));
  EXPECT_TRUE(has(printed_by("value-test", {layers, result, "--data", samples, "--min_sqnr=120"}, 1), "different"));
  EXPECT_TRUE(has(printed_by("value-test", {layers, result, "--data", samples, "--rtol=1e-7"}, 1), "--min_sqnr"));
  for (const char* page : {"made.html", "tested.html"}) EXPECT_TRUE(has(file_bytes(folder / page), "The worst layers"));
}

TEST_F(LossyCommand, AConfigPinsLayersAndASavedOneRepeatsTheChoice) {
  const std::string pins =
      folder.write("pins.json", "\xEF\xBB\xBF{\"layers\": [{\"name\": \"first\", \"dtype\": \"INT16\"}]}\r\n");
  EXPECT_TRUE(has(quantized({"--quantize=uint8", "--config", pins, "--save_config", folder / "saved.json"}),
                  "50 % i16, 50 % u8"));
  const std::string bytes = file_bytes(result);
  quantized({"--quantize=uint8", "--config", folder / "saved.json"});
  EXPECT_TRUE(file_bytes(result) == bytes);

  for (const auto& [text, cause] : std::map<std::string, std::string>{
           {R"({"layers": [{"name": "frist", "dtype": "int16"}]})", "did you mean first?"},
           {R"({"layers": [{"names": ["y", "y"], "dtype": "int16"}]})", "named twice"},
           {R"({"layers": [{"name": "y", "dtype": "int8"}]})", "does not compute in int8: use uint8 or int16"},
           {R"({"layer": []})", "did you mean layers?"},
           {R"({"layers": [)", "line 1"}}) {
    EXPECT_TRUE(has(quantized({"--quantize=uint8", "--config", folder.write("bad.json", text)}, 1), cause));
  }
}

TEST_F(LossyCommand, ALayerThatIsPinnedToFloatIsSavedSo) {
  const std::string saved = folder / "saved.json", pins = folder.write("pins.json", R"({
      "default_quantization_dtype": "uint8", "layers": [{"name": "f*", "dtype": "float32"}]})");
  EXPECT_TRUE(has(quantized({"--config", pins, "--save_config", saved, "--explain"}),
                  "(FULLY_CONNECTED) stays float: --config asks for it"));
  const std::string bytes = file_bytes(result);
  quantized({"--quantize=uint8", "--config", saved});
  EXPECT_TRUE(file_bytes(result) == bytes);
}

TEST_F(LossyCommand, TheLayersOfASavedConfigAreThoseOfTheFloatFile) {
  quantized({"--quantize=uint8", "--save_config", folder / "saved.json"});
  const nlohmann::json saved = nlohmann::json::parse(file_bytes(folder / "saved.json"));
  std::set<std::string> names;
  for (const nlohmann::json& layer : saved["layers"]) names.merge(layer["names"].get<std::set<std::string>>());
  EXPECT_EQ(names, (std::set<std::string>{"first", "gated", "y"}));
  EXPECT_TRUE(has(saved["inner_layers"].dump(), "x#equalized"));
}

TEST_F(LossyCommand, AModelAndItsConfigAreWrittenBothOrNeither) {
  const std::vector<std::string> before = folder.entries();
  for (const std::string& config : {folder / "absent/c.json", samples, std::string("/dev/full")})
    EXPECT_TRUE(has(quantized({"--quantize=uint8", "--save_config", config}, 1), config + ": cannot write it"));
  printed_by("circle2circle",
             {"--quantize=uint8", "--calibration", samples, "--save_config", folder / "c.json", layers, "/dev/full"},
             1);
  EXPECT_EQ(folder.entries(), before);
}

TEST_F(LossyCommand, BadSamplesAreNamed) {
  EXPECT_TRUE(has(printed_by("circle2circle", {"--quantize=uint8", layers, result}, 255), "--calibration"));
  write_inputs({Tensor::filled(DType::F32, {64, 32}, NAN)}, samples + "/test_data_set_4");
  EXPECT_TRUE(has(quantized({"--quantize=uint8"}, 1), "test_data_set_4: input \"x\" holds NaN"));
  write_inputs({Tensor::filled(DType::F32, {2, 32}, 0)}, samples + "/test_data_set_2");
  EXPECT_TRUE(has(quantized({"--quantize=uint8"}, 1), "test_data_set_2: input \"x\" must be f32[64,32]"));
  EXPECT_FALSE(std::filesystem::exists(result));
}

TEST_F(LossyCommand, TheSummarySaysWhatItJudgedOn) {
  EXPECT_TRUE(has(quantized({"--quantize=uint8"}), "found 6 samples, and judged on 1 that set no range"));
  EXPECT_TRUE(has(
      printed_by("circle2circle", {"--quantize=uint8", "--calibration", samples + "/test_data_set_0", layers, result}),
      "proves little"));
  write_samples([](std::span<float> x) { std::ranges::fill(x, 1); });
  EXPECT_TRUE(has(quantized({"--quantize=uint8"}, 1), "all 6 samples are alike"));
  write_samples([](std::span<float> x) { std::ranges::fill(x, 0); });
  EXPECT_TRUE(has(quantized({"--quantize=uint8"}, 1), "all zeros"));
}

TEST_F(LossyCommand, AGoalGetsTheCheapestPlanThatHoldsIt) {
  const std::string page = folder / "report.html";
  EXPECT_TRUE(has(quantized({"--target=ethos-u85", "--quantize=int8", "--min_sqnr=-5"}), "100 % i8"));
  const double cheapest = sqnr();
  EXPECT_TRUE(has(quantized({"--target=ethos-u85", "--quantize=int8", "--min_sqnr=37", "--report", page}), "% i16"));
  EXPECT_GT(sqnr(), 36);
  EXPECT_LT(cheapest, 36);
  for (const char* part : {"Accuracy against cost", "The large one was taken", "cycles on ethos-u85-256"})
    EXPECT_TRUE(has(file_bytes(page), part));
}

TEST_F(LossyCommand, BelowTheFloorNothingIsWritten) {
  const std::string refusal = quantized({"--quantize=uint8", "--min_sqnr=100"}, 1);
  for (const char* part : {"output \"y\" keeps only", "--min_sqnr asks for 100", "The worst layer is", "since its"})
    EXPECT_TRUE(has(refusal, part));
  EXPECT_FALSE(std::filesystem::exists(result));
  EXPECT_TRUE(has(quantized({"--quantize=uint8", "--min_sqnr=45"}), "100 % i16"));
  EXPECT_GT(sqnr(), 45);
  // A port of 8 bits loses what the 16 inside keep.
  quantized({"--quantize=int16", "--min_sqnr=45"});
  quantized({"--quantize=int16", "--min_sqnr=45", "--output_type=uint8"}, 1);
}

TEST_F(LossyCommand, AStateComesOutAsItGoesIn) {
  quantized({"--quantize=uint8", "--state", "y=x"});
  const Model model = read_circle(result);
  EXPECT_TRUE(model.main().inputs()[0]->type.quantization);
  EXPECT_TRUE(model.main().inputs()[0]->type == model.main().outputs()[0].value->type);
  EXPECT_TRUE(has(quantized({"--quantize=uint8", "--state", "x=y"}, 1), "has no output \"x\""));
  EXPECT_TRUE(has(quantized({"--quantize=uint8", "--state", "y=x", "--input_type=float32"}, 1), "give both one type"));
}

TEST_F(LossyCommand, WhatStaysFloatIsExplained) {
  write_circle(parse_model("input x: f32[64,32] \n s = SIN(x) \n y = ADD(s, x) \n output y"), layers);
  const std::string text = quantized({"--quantize=int8", "--target=litert", "--explain"});
  EXPECT_TRUE(has(text, "these operators compute in floats, and --explain says why: 1 SIN"));
  EXPECT_TRUE(has(text, "(SIN) stays float: the target has no integer kernel for it"));
}

TEST_F(LossyCommand, PortsTakeTheTypesThatAreAskedFor) {
  quantized({"--quantize=uint8", "--input_type=int16", "--output_type=float32"});
  const Model model = read_circle(result);
  EXPECT_EQ(model.main().inputs()[0]->type.dtype, DType::I16);
  EXPECT_EQ(model.main().outputs()[0].value->type.dtype, DType::F32);
}

TEST_F(LossyCommand, AnIntegerNpuDoesNotRunAFloatFile) {
  const std::string file = folder / "result.tflite";
  const std::vector<std::string> check{"--check", "--target=ethos-u55", file};
  EXPECT_TRUE(
      has(printed_by("circle2circle", {"--target=ethos-u55", layers, file}), "runs on its CPU: use --quantize"));
  EXPECT_TRUE(has(printed_by("circle-inspect", check, 1), "(TANH): the target leaves it to the CPU on f32"));
  printed_by("circle2circle",
             {"--target=ethos-u55", "--quantize=int8", "--input_type=float32", "--calibration", samples, layers, file});
  printed_by("circle-inspect", check);
}

TEST_F(LossyCommand, ATargetNeedsNoFloatOperator) {
  const std::string target = folder.write("integers.toml", "extends = 'ethos-u85'\nwithout = 'float32'");
  write_circle(parse_model(R"(input x: f32[64,32]
                              wide = RESHAPE(x, [2,4,8,4,8])
                              norm = LayerNorm(wide, f32[8]{...}, f32[8]{...}, axis=4, epsilon=0.001)
                              gated = GELU(norm)
                              y = RESHAPE(gated, [64,32])
                              output y)"),
               layers);
  quantized({"--quantize=int16", "--target", target});
  EXPECT_GT(sqnr(), 30);
  EXPECT_TRUE(
      has(quantized({"--quantize=int16", "--output_type=float32", "--target", target}, 1), "does not take f32"));
}

TEST_F(LossyCommand, ThePhaseHasPassesAndStartsFromTheVerifiedModel) {
  const std::string trace =
      printed_by("circlet-opt", {"--target=ethos-u85", "--quantize=int8", "--print_after_all",
                                 "--calibration=res/encoder/test_data_set_0", "res/encoder/model.onnx"});
  const size_t start = trace.find("// After begin_quantization (phase quantize)");
  EXPECT_LT(trace.find(" = NORM(", start), trace.find("// After lower_norms_for_integers (phase quantize)"));
  EXPECT_LT(trace.find("// After quantize_activations (phase quantize)"), trace.find("(phase legalize)"));
  EXPECT_TRUE(has(quantized({"--quantize=uint8", "--verify"}), "verify: equal"));
}

TEST_F(LossyCommand, ErrorFeedbackBeatsRoundingToNearest) {
  // Inputs that all lie near one line let later weights make up for nearly any error.
  write_samples([](std::span<float> x) {
    for (size_t i = 0; i < x.size(); ++i) x[i] = i % 32 == 0 ? x[i] : x[i - i % 32] + x[i] / 10;
  });
  write_circle(parse_model("input x: f32[64,32] \n y = FULLY_CONNECTED(x, f32[64,32]{...}, _) \n output y"), layers);
  EXPECT_TRUE(has(printed_by("circle2circle", {"--weights=int8", "--target=onert", layers, result}), "to q8_0"));
  const double nearest = sqnr();
  quantized({"--weights=int8", "--target=onert"});
  EXPECT_GT(sqnr(), nearest + 3);
  EXPECT_TRUE(
      has(printed_by("circle2circle", {"--weights=float16", "--target=onert", layers, result}, 1), "reads no float16"));
}

TEST_F(LossyCommand, ADecoderIsComparedOverASequence) {
  printed_by("onnx2circle", {"--kv_cache=12", "--tokens=2", decoder, result});
  EXPECT_TRUE(has(printed_by("value-test", {decoder, result, "--data", "res/decoder"}), "equal on 6 of 6"));
  printed_by("onnx2circle",
             {"--kv_cache=8", "--target=onert", "--weights=int4", "--calibration=res/decoder", decoder, result});
  EXPECT_TRUE(has(printed_by("value-test", {decoder, result}, 1), "different on step 1"));
  printed_by("value-test", {decoder, result, "--min_sqnr=8"});
}

TEST_F(LossyCommand, AnIntegerDecoderNeedsKernelsForItsCacheAndItsWeights) {
  const auto refusal = [&](std::vector<std::string> flags) {
    return printed_by("onnx2circle",
                      concatenated(std::move(flags), {"--kv_cache=8", "--calibration=res/decoder", decoder, result}),
                      1);
  };
  EXPECT_TRUE(has(refusal({"--target=onert", "--quantize=int8"}), "a target that reads it in integers"));
  EXPECT_TRUE(has(refusal({"--target=npu", "--quantize=int16", "--weights=int4"}), "no layer with weights of int4"));
}

TEST_F(LossyCommand, AGeneratedMaskIsAsLongAsTheCacheAndTheTokens) {
  printed_by("onnx2circle", {decoder, result});
  EXPECT_TRUE(has(printed_by("value-test", {decoder, result}), "equal on 5 of 5"));
}

TEST_F(LossyCommand, WhatIsNoDecoderIsRefused) {
  EXPECT_TRUE(has(printed_by("circle2circle", {"--kv_cache=8", layers, result}, 1), "it has no cache"));
  EXPECT_TRUE(has(printed_by("onnx2circle", {"--kv_cache=8", "--tokens=9", decoder, result}, 255), "1 to 8"));
  write_circle(parse_model(R"(
      input x: f32[1,1,T,4]
      input past: f32[1,1,P,4]
      present = CONCATENATION(past, x, axis=2)
      y = MEAN(present, [2], keep_dims=1)
      output y
      output present)"),
               layers);
  EXPECT_TRUE(has(printed_by("circle2circle", {"--kv_cache=8", "--dim=T=1", layers, result}, 1),
                  "(MEAN): it works along the axis of the cache"));
}

}  // namespace
}  // namespace circlet
