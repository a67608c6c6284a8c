#include "driver/value_test.h"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "backend/write.h"
#include "frontend/read.h"
#include "ir/build/op_builders.h"
#include "ir/text/parser.h"
#include "passes/pipelines.h"
#include "target/target_file.h"
#include "tests/support/programs.h"

namespace circlet {
namespace {

const std::string sample_encoder = "res/encoder/model.onnx";
const std::string sample_norm = "res/layernorm_3x16_opset11/model.onnx";

std::string write_unary(const TemporaryFolder& folder, const std::string& name, std::string_view call) {
  write_circle(parse_model(fmt::format("input x: f32[1,3,16]\n y = {}\n output y", call)), folder / name);
  return folder / name;
}

TEST(ValueTest, FindsAnEncodersLastScaleOffByOnePercent) {
  const Model original = read_onnx(sample_encoder);
  Model changed = original.clone();
  const Node* scaling = changed.main().outputs()[0].value->producer->input(0)->producer;
  ASSERT_EQ(scaling->op, Op::Mul);
  const Tensor scale = scaling->input(1)->constant->load();
  std::vector<double> values = scale.to_doubles();
  for (double& value : values) value *= 1.01;
  const Tensor off = Tensor::of(scale.extents(), values).converted(DType::F32);
  changed.main().set_input(scaling, 1, changed.main().add_constant("off", off));

  EXPECT_EQ(compare_models({"a", original}, {"b", original}).outcome(), Outcome::Equal);
  EXPECT_EQ(compare_models({"a", original}, {"b", changed}).summary(0)->verdict, Verdict::Different);
}

TEST(ValueTest, ExitsWithTheOutcome) {
  const TemporaryFolder folder;
  const std::string negated = write_unary(folder, "negated.circle", "NEG(x)");
  const std::string infinite = write_unary(folder, "infinite.circle", "DIV(x, 0.0)");
  const std::vector<std::tuple<std::vector<std::string>, int, std::string>> cases{
      {{sample_norm, "res/layernorm_3x16_opset17/model.onnx"}, 0, "PEIR"},
      {{sample_encoder, "--data", "res/encoder"}, 0, "equal on 1 of 1 inputs"},
      {{sample_encoder, sample_encoder, "--data", "res/encoder/test_data_set_0"}, 0, "equal on 1 of 1 inputs"},
      {{sample_norm, negated, "--atol", "1e4", "--runs", "7"}, 0, "equal on 7 of 7 inputs"},
      {{sample_norm, negated}, 1, "different on run 1 (normal)"},
      {{negated, "--data", "res/layernorm_3x16_opset11"}, 1, "different on res/"},
      {{infinite, infinite}, 2, "skipped"},
      {{sample_norm, folder / "absent.circle"}, 2, "absent.circle"},
      {{sample_norm, sample_encoder}, 2, "take 1 and 2 inputs"},
      {{sample_norm, "--data", folder.path()}, 2, "raw data for f32[1,3,16] has 192"},
      {{sample_norm}, 255, "give a second model"},
      {{sample_norm, sample_norm, "--runs", "0"}, 255, "--runs"},
      {{sample_norm, sample_norm, "--rtol", "nan"}, 255, "--rtol"},
  };
  for (const auto& [arguments, status, text] : cases) {
    const ProgramResult result = run_program("value-test", arguments);
    EXPECT_EQ(result.status, status) << result.out << result.err;
    EXPECT_NE((result.out + result.err).find(text), std::string::npos) << result.out << result.err;
  }
}

TEST(ValueTest, SavesAReproducerOnWhichItFailsAgain) {
  const TemporaryFolder folder;
  Model changed = read_onnx(sample_encoder);
  optimize(changed, {.target = load_target("npu")});
  const std::vector<const Node*> nodes = changed.main().nodes();
  const Node* softmax = *std::ranges::find(nodes, Op::Softmax, &Node::op);
  Builder builder(changed.main(), nullptr);
  changed.main().set_input(softmax, 0, abs(builder(softmax->input(0))).value());
  write_circle(changed, folder / "changed.circle");

  const std::string saved = folder / "saved", part = "first at " + quote(softmax->output()->name);
  for (const std::vector<std::string>& arguments :
       std::vector<std::vector<std::string>>{{sample_encoder, folder / "changed.circle", "--save", saved},
                                             {sample_encoder, folder / "changed.circle", "--data", saved + "/whole"},
                                             {saved + "/a.circle", saved + "/b.circle", "--data", saved}}) {
    const ProgramResult result = run_program("value-test", arguments);
    EXPECT_EQ(result.status, 1) << result.err;
    EXPECT_NE(result.out.find(part), std::string::npos) << result.out;
  }
  EXPECT_EQ(read_circle(saved + "/a.circle").main().nodes().size(), 1);
  EXPECT_EQ(read_circle(saved + "/b.circle").main().nodes().size(), 2);
}

TEST(ValueTest, KnowsALayerByItsDerivedName) {
  const auto model = [](std::string_view weights) {
    Model parsed = parse_model(
        fmt::format("input x: f32[4,2]\n f = FULLY_CONNECTED(x, f32[1,2]{})\n y = SIN(f)\n output y", weights));
    const Node* layer = parsed.main().nodes()[0];
    parsed.main().rename(layer->output(), "layer#fully_connected");
    parsed.main().set_origins(layer, {});
    return parsed;
  };
  ComparisonReport report = compare_and_probe({"a", model("{1,2}")}, {"b", model("{1,3}")});
  report.locate({});
  EXPECT_EQ(report.divergence.value().a.tensor, "layer#fully_connected");
}

TEST(ValueTest, PrintsScoresOverAllInputs) {
  const TemporaryFolder folder, data;
  write_npy(Tensor::filled(DType::F32, {1, 3, 16}, 1), data / "a.npy");
  write_npy(Tensor::filled(DType::F32, {1, 3, 16}, 2), data / "b.npy");
  const ProgramResult result =
      run_program("value-test", {write_unary(folder, "a", "ABS(x)"), write_unary(folder, "b", "NEG(x)"), "--data",
                                 data.path(), "--print_mae", "--print_mape", "--print_mse"});
  EXPECT_EQ(result.status, 1) << result.err;
  EXPECT_NE(result.out.find("MAE for y is 3\nMAPE for y is 200%\nMSE for y is 10\n"), std::string::npos) << result.out;
}

TEST(ValueTest, WritesValidJsonForAnyNumberAndName) {
  const TemporaryFolder folder;
  for (const std::string op : {"ABS", "LOG"}) {
    Model model = parse_model(fmt::format("input x: f32[16]\n y = {}(x)\n output y", op));
    model.main().set_outputs({{"\"\x1b\xff", model.main().outputs()[0].value}});
    write_circle(model, folder / op);
  }
  const ProgramResult result = run_program("value-test", {folder / "ABS", folder / "LOG", "--json", "--print_mae"});
  EXPECT_EQ(result.status, 1) << result.err;
  const auto json = nlohmann::json::parse(result.out);
  EXPECT_EQ(json.at("outcome"), "different");
  EXPECT_EQ(json.at("outputs").at(0).at("name"), "\"\x1b\uFFFD");
  EXPECT_TRUE(json.at("outputs").at(0).at("mae").is_null());
  EXPECT_EQ(json.at("fault").at("input").at("name"), "run 1 (normal)");
  EXPECT_EQ(json.at("fault").at("b").at("operators").size(), 1);
}

}  // namespace
}  // namespace circlet
