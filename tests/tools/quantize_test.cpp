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
    for (int seed = 0; seed < 6; ++seed) {
      const Tensor x = random_tensor(DType::F32, {64, 32}, seed + 2);
      for (int64_t i = 0; float& element : x.as<float>()) element *= i++ % 32 == 0 ? 20 : 0.2F;
      write_inputs({x}, fmt::format("{}/test_data_set_{}", samples, seed));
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
    const std::string json = printed_by("value-test", {layers, result, "--data", samples, "--min_sqnr=-10", "--json"});
    return nlohmann::json::parse(json)["quantization"]["outputs"][0]["sqnr_db"];
  }
  static testing::AssertionResult has(const std::string& text, const std::string& part) {
    return testing::AssertionResult(text.find(part) != text.npos) << part << " is not in:\n" << text;
  }

  TemporaryFolder folder;
  const std::string layers = folder / "layers.circle", samples = folder / "samples", result = folder / "result.circle";
  const std::string decoder = "res/decoder/model.onnx";
};

TEST_F(LossyCommand, AnOutlierChannelIsEvenedOut) {
  quantized({"--quantize=uint8", "--max_int16_share=0"});
  const double narrow = sqnr();
  const std::string summary = quantized({"--quantize=uint8"}), bytes = file_bytes(result);
  EXPECT_GT(sqnr(), narrow + 8);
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
           {R"({"layers": [{"name": "y", "dtype": "int8"}]})", "8 bits are uint8"},
           {R"({"layer": []})", "did you mean layers?"},
           {R"({"layers": [)", "line 1"}}) {
    EXPECT_TRUE(has(quantized({"--quantize=uint8", "--config", folder.write("bad.json", text)}, 1), cause));
  }
}

TEST_F(LossyCommand, BadSamplesAreNamed) {
  EXPECT_TRUE(has(printed_by("circle2circle", {"--quantize=uint8", layers, result}, 255), "--calibration"));
  write_inputs({Tensor::filled(DType::F32, {64, 32}, NAN)}, samples + "/test_data_set_4");
  EXPECT_TRUE(has(quantized({"--quantize=uint8"}, 1), "test_data_set_4: input \"x\" holds NaN"));
  write_inputs({Tensor::filled(DType::F32, {2, 32}, 0)}, samples + "/test_data_set_2");
  EXPECT_TRUE(has(quantized({"--quantize=uint8"}, 1), "test_data_set_2: input \"x\" must be f32[64,32]"));
  EXPECT_FALSE(std::filesystem::exists(result));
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

TEST_F(LossyCommand, ErrorFeedbackBeatsRoundingToNearest) {
  // Inputs that all lie near one line let later weights make up for nearly any error.
  for (int seed = 0; seed < 6; ++seed) {
    const Tensor x = random_tensor(DType::F32, {64, 32}, seed);
    for (int64_t i = 0; i < x.size(); ++i)
      x.as<float>()[i] = i % 32 == 0 ? x.as<float>()[i] : x.as<float>()[i - i % 32] + x.as<float>()[i] / 10;
    write_inputs({x}, fmt::format("{}/test_data_set_{}", samples, seed));
  }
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
