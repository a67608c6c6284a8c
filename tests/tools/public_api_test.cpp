// tests/package has the rest, by way of Python.
#include <gtest/gtest.h>

#include "api/circlet.h"
#include "data/npy.h"
#include "tests/support/onnx_text.h"
#include "tests/support/programs.h"

namespace circlet {
namespace {

const char* const small_norm_model = "res/layernorm_3x16_opset17/model.onnx";

TEST(PublicApi, AModelAndItsOutputsOutliveWhatTheyCameFrom) {
  const api::Arrays outputs = [] {
    const api::Model model = [] {
      const std::string onnx = onnx_bytes(R"(
          (float[n] x) => (float[n] y, float[1,n] z) <float w = {3}, int64[1] a = {0}> { y = Mul(x, w) z = Unsqueeze(x, a) })");
      return api::convert(std::as_bytes(std::span(onnx)), {{"dim", "n=2"}});
    }();
    return model.optimize({{"O1", true}}).run({{"x", api::Array::of({2}, std::vector{1.5F, -2.0F})}});
  }();
  EXPECT_EQ(outputs.at("y").values<float>()[0], 4.5F);
  EXPECT_EQ(outputs.at("z").values<float>()[1], -2.0F);
  EXPECT_EQ(outputs.at("z").shape, (std::vector<int64_t>{1, 2}));
  EXPECT_THROW(outputs.at("y").values<int32_t>(), api::Error);
}

TEST(PublicApi, AnArrayMustHaveTheBytesOfItsShape) {
  const api::Model model = api::convert(small_norm_model);
  const api::Port& input = model.inputs()[0];
  EXPECT_THROW(model.run({{input.name, api::Array::of(input.shape, std::vector<float>(47))}}), api::Error);
}

TEST(PublicApi, CompilesEitherFormatStraightToAFile) {
  const TemporaryFolder folder;
  const std::filesystem::path source = "res/encoder/model.onnx", first = folder / "first", second = folder / "second";
  EXPECT_NE(api::compile_file(source, first).text.find("norms found"), std::string::npos);
  api::compile_file(first, second, {{"target", "npu"}});
  const api::Model in_memory = api::convert(source).optimize({{"target", "npu"}});
  const api::Model streamed = api::load(second);
  EXPECT_TRUE(std::ranges::equal(streamed.bytes(), in_memory.bytes()));
}

TEST(PublicApi, SamplesFromACallbackCalibrateAsTheirFilesDo) {
  const TemporaryFolder folder, results;
  std::vector<float> buffer(48);
  const api::Samples samples{5, [&](size_t index) {
                               for (size_t i = 0; i < buffer.size(); ++i)
                                 buffer[i] = static_cast<float>((i * i + index) % 17 * (5 - index));
                               return api::Arrays{{"input", {"float32", {1, 3, 16}, std::as_bytes(std::span(buffer))}}};
                             }};
  for (size_t index = 0; index < samples.count; ++index) {
    write_npy(Tensor::copy_of(DType::F32, {1, 3, 16}, samples.at(index).at("input").bytes),
              folder / fmt::format("{}.npy", index));
  }
  const api::Options options{{"target", "npu"}, {"quantize", "uint8"}};
  api::Options with_path = options;
  with_path["calibration"] = std::string(folder / "");
  const api::Model from_files = api::convert(small_norm_model, with_path),
                   given = api::convert(small_norm_model, options, samples);
  EXPECT_TRUE(std::ranges::equal(given.bytes(), from_files.bytes()));
  // The SQNR is measured on samples that were kept while the buffer was reused.
  const auto figures = [](const api::Model& model) { return model.log().substr(model.log().find("SQNR")); };
  EXPECT_EQ(figures(given), figures(from_files));

  std::vector<float> stack;
  for (size_t index = 0; index < samples.count; ++index) {
    samples.at(index);
    stack.insert(stack.end(), buffer.begin(), buffer.end());
  }
  const auto stacked = [&](size_t) { return api::Arrays{{"input", api::Array::of({5, 3, 16}, stack)}}; };
  EXPECT_TRUE(std::ranges::equal(api::convert(small_norm_model, options, {1, stacked}).bytes(), from_files.bytes()));

  api::compile_file(small_norm_model, results / "q.circle", options, samples);
  const api::Model streamed = api::load(results / "q.circle");
  EXPECT_TRUE(std::ranges::equal(streamed.bytes(), from_files.bytes()));
  EXPECT_EQ(api::convert(small_norm_model).optimize(options, samples).outputs()[0].dtype, "uint8");
  EXPECT_THROW(api::convert(small_norm_model, with_path, samples), api::Error);
  EXPECT_THROW(api::convert(small_norm_model, {}, samples), api::Error);
}

TEST(PublicApi, WhatASampleCallbackThrowsReachesTheCaller) {
  const api::Options options{{"quantize", "uint8"}};
  const auto missing = [](size_t) -> api::Arrays { throw std::out_of_range("no such image"); };
  const auto too_short = [](size_t) {
    return api::Arrays{{"input", api::Array::of({1, 3, 16}, std::vector<float>(47))}};
  };
  EXPECT_THROW(api::convert(small_norm_model, options, {1, missing}), std::out_of_range);
  EXPECT_THROW(api::convert(small_norm_model, options, {0, missing}), api::Error);
  EXPECT_THROW(api::convert(small_norm_model, options, {1, too_short}), api::Error);
}

TEST(PublicApi, ErrorsHaveKinds) {
  const auto kind_of = [](const std::string& graph, const api::Options& options) {
    const std::string onnx = graph.empty() ? "no model" : onnx_bytes(graph);
    try {
      api::convert(std::as_bytes(std::span(onnx)), options);
    } catch (const api::Error& error) {
      return error.kind();
    }
    return api::Error::Kind::Internal;
  };
  const std::string dynamic = "(float[n] x) => (float[n] y) { y = Relu(x) }";
  EXPECT_EQ(kind_of("", {}), api::Error::Kind::InvalidInput);
  EXPECT_EQ(kind_of(dynamic, {{"target", "npu"}}), api::Error::Kind::Unsupported);
  for (const api::Options& options : std::vector<api::Options>{{{"target", true}},
                                                               {{"O2", true}},
                                                               {{"O0", true}, {"O1", true}},
                                                               {{"dim", "n"}},
                                                               {{"O1", "yes"}},
                                                               {{"help", false}}}) {
    EXPECT_EQ(kind_of(dynamic, options), api::Error::Kind::Usage) << options.begin()->first;
  }
}

TEST(PublicApi, ASwitchIsTrueOrFalseInAnyCaseOrOneOrZero) {
  const auto has_instance_norm = [](const std::string& word) {
    const api::Model model = api::convert(small_norm_model, {{"ln_to_instnorm", word}});
    return model.summary().text.find("INSTANCE_NORM") != std::string::npos;
  };
  for (const char* word : {"true", "True", "1"}) EXPECT_TRUE(has_instance_norm(word)) << word;
  for (const char* word : {"false", "False", "0"}) EXPECT_FALSE(has_instance_norm(word)) << word;
}

TEST(PublicApi, ACallDoesNotDependOnEarlierOnes) {
  const std::string onnx = onnx_bytes("(float[?] x) => (float[?] y) { y = Relu(x) }");
  const auto refusal = [&] {
    try {
      return api::convert(std::as_bytes(std::span(onnx)), {{"target", "npu"}}).log();
    } catch (const api::Error& error) {
      return std::string(error.what());
    }
  };
  const std::string first = refusal();
  EXPECT_NE(first.find("--input_shapes"), first.npos);
  EXPECT_EQ(refusal(), first);
}

TEST(PublicApi, ASavedModelGivesWhatPyTorchStored) {
  const TemporaryFolder folder;
  api::convert("res/encoder/model.onnx", {{"target", "npu"}}).save(folder / "m.circle");
  const api::Model model = api::load(folder / "m.circle");
  folder.write("m.circle", "");
  EXPECT_TRUE(api::value_test(model, {{"data", "res/encoder/test_data_set_0"}}));
  EXPECT_TRUE(api::value_test("res/encoder/model.onnx", model, {{"runs", 1}, {"rtol", 1e-4}}));
}

}  // namespace
}  // namespace circlet
