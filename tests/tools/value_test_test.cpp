#include "tools/value_test.h"

#include <gtest/gtest.h>

#include "backend/write.h"
#include "frontend/read.h"
#include "tests/support/graph_text.h"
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
      {{sample_norm, "--data", folder.path()}, 2, "holds no input_0.pb"},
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

}  // namespace
}  // namespace circlet
