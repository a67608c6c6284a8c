// What each release wrote and accepted keeps working. A release adds a folder here.
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "api/circlet.h"
#include "frontend/read.h"
#include "support/text.h"
#include "target/target_file.h"
#include "tests/support/programs.h"

namespace circlet {
namespace {

std::vector<std::filesystem::path> released_files(std::string_view name) {
  std::vector<std::filesystem::path> paths;
  for (const std::filesystem::path& path : std::filesystem::recursive_directory_iterator("tests/released")) {
    if (path.filename() == name) paths.push_back(path);
  }
  EXPECT_FALSE(paths.empty());
  return paths;
}

TEST(Releases, TheirFilesOpenWholeAndGiveTheirValues) {
  for (const std::filesystem::path& path :
       concatenated(released_files("model.circle"), released_files("model.tflite"))) {
    const api::Model model = api::load(path), again = model.optimize({});
    EXPECT_EQ(again.summary().json, model.summary().json) << path;
    for (const api::Model& each : {model, again}) {
      EXPECT_TRUE(api::value_test(each, {{"data", path.parent_path().string()}, {"rtol", 1e-3}})) << path;
    }
  }
  const api::Model named = api::load("tests/released/12b0939/named_batch/model.circle");
  EXPECT_EQ(named.optimize({{"dim", "batch=3"}}).inputs()[0].shape[0], 3);
}

TEST(Releases, TheirTargetFilesMeanWhatTheyMeant) {
  for (const std::string name : {"npu", "ethos-u55"}) {
    const auto compiled = [](const std::string& target, api::Options options) {
      options["target"] = target;
      const api::Model model = api::convert("res/encoder/model.onnx", options);
      return std::vector(model.bytes().begin(), model.bytes().end());
    };
    const std::string released = "tests/released/b70bf5d/" + name + ".toml";
    const api::Options integers{{"quantize", "int16"}, {"calibration", "res/encoder/test_data_set_0"}};
    EXPECT_TRUE(compiled(released, {}) == compiled(name, {})) << name;
    // The built-in U55 has limits and costs, which choose other forms.
    EXPECT_EQ(compiled(released, integers) == compiled(name, integers), name == "npu") << name;
  }
  EXPECT_EQ(load_target("tests/released/b70bf5d/npu.toml")->requests, load_target("npu")->requests);
  EXPECT_EQ(load_target("tests/released/b70bf5d/ethos-u55.toml")->requests, load_target("ethos-u55")->requests);
}

/// Each was saved with all but the layers in int16, and names the pieces of its norms.
TEST(Releases, TheirConfigsStillPinEachOperator) {
  const TemporaryFolder folder;
  for (const auto& [target, narrow] : {std::pair<std::string, std::string>("npu", "uint8"), {"ethos-u85", "int8"}}) {
    const api::Model model =
        api::convert("res/encoder/model.onnx", {{"target", target},
                                                {"quantize", narrow},
                                                {"calibration", "res/encoder/test_data_set_0"},
                                                {"config", "tests/released/b70bf5d/" + target + ".json"}});
    const Model read = read_circle(folder.write("m", as_text(model.bytes())));
    for (const Node* node : read.main().nodes()) {
      if (!node->output()->type.quantization || node->op == Op::Quantize || has(node->op, Trait::MovesData)) continue;
      EXPECT_EQ(long_name(node->output()->type.dtype), weights_spec(node->op) ? narrow : "int16") << describe(*node);
    }
  }
}

TEST(Releases, TheirFlagsAreStillTaken) {
  for (const std::filesystem::path& path : released_files("flags.txt")) {
    std::ifstream file(path);
    for (std::string line, tool; std::getline(file, line);) {
      std::istringstream words(line);
      words >> tool;
      std::string help = run_program(tool, {"--help-all"}).out;
      std::ranges::replace_if(help, [](char letter) { return letter == ',' || letter == '\n'; }, ' ');
      for (std::string flag; words >> flag;) EXPECT_NE(help.find(flag + ' '), help.npos) << tool << " lost " << flag;
    }
  }
}

/// Written against the header of 12b0939. It must keep compiling as it is.
TEST(Releases, AProgramOfTheFirstStillBuildsAndRuns) {
  const std::filesystem::path source = "res/layernorm_3x16_opset17/model.onnx";
  const api::Model plain = api::convert(source, {{"verify", true}, {"O0", false}, {"explain", "true"}});
  const api::Model model = api::load(plain.bytes()).optimize({{"target", "npu"}});
  const auto& [name, dtype, shape] = model.inputs()[0];
  const api::Arrays outputs =
      model.run({{name, api::Array::of(shape, std::vector<float>(3 * 16, 1))}}, api::RunOptions{2, false, true});
  EXPECT_EQ(outputs.at(model.outputs()[0].name).values<float>().size(), 3U * 16);
  const api::ValueTestResult result = api::value_test(source, model, {{"rtol", 1e-4}, {"runs", std::int64_t{3}}});
  EXPECT_EQ(result.outcome, api::ValueTestResult::Outcome::Equal);
  EXPECT_FALSE(result.json.empty() || result.text.empty() || model.log().empty() || api::version().empty());
  EXPECT_TRUE(result.notices.empty() && model.notices().empty());
  EXPECT_NE(model.summary().text.find("INSTANCE_NORM"), std::string::npos);
  EXPECT_THROW(api::load(source), std::runtime_error);
  EXPECT_STREQ(api::Error("text").what(), "text");
}

}  // namespace
}  // namespace circlet
