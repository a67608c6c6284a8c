// The flags that fix dimensions and cut models do the same to an ONNX file and to the Circle file made from it.
#include <gtest/gtest.h>
#include <onnx/defs/parser.h>

#include "backend/write.h"
#include "driver/option_table.h"
#include "frontend/read.h"
#include "tests/support/programs.h"

namespace circlet {
namespace {

class Importing : public testing::Test {
 protected:
  std::string define(const std::string& graph, int opset = 17) const {
    onnx::ModelProto proto;
    const std::string text = fmt::format(R"(<ir_version: 8, opset_import: ["" : {}]> main {})", opset, graph);
    EXPECT_TRUE(onnx::OnnxParser::Parse(proto, text.c_str()).IsOK());
    return folder.write("model.onnx", proto.SerializeAsString());
  }

  /// The ports and the number of operators, or the error without the file's name.
  static std::string outline(const std::string& path, const ImportOptions& options) {
    std::string text;
    const std::string error = error_of([&] {
      const Model model = read_model(path, options);
      for (const Value* input : model.main().inputs()) text += fmt::format("{}:{} ", input->name, input->type);
      for (const auto& [name, value] : model.main().outputs()) text += fmt::format("-> {}:{} ", name, value->type);
      text += std::to_string(model.main().nodes().size());
    });
    return text.empty() ? error.substr(path.size() + 2) : text;
  }

  TemporaryFolder folder;
};

TEST_F(Importing, FixesAndCutsBothFormatsAlike) {
  const std::string source = define(R"((float[batch,n] a, float[batch,1] b) => (float[batch,n] y) {
    r = Relu(a)  s = Add(r, b)  y = Neg(s)
  })");
  write_circle(read_onnx(source), folder / "model.circle");
  const std::vector<std::pair<ImportOptions, std::string>> cases{
      {{.input_shapes = {{"a", {2, 3}}}}, "a:f32[2,3] b:f32[2,1] -> y:f32[2,3] 3"},
      {{.dims = {{"n", 4}}}, "a:f32[batch,4] b:f32[batch,1] -> y:f32[batch,4] 3"},
      {{.dynamic_batch_to_single_batch = true}, "a:f32[1,n] b:f32[1,1] -> y:f32[1,n] 3"},
      {{.outputs = {"s", "r"}}, "a:f32[batch,n] b:f32[batch,1] -> s:f32[batch,n] -> r:f32[batch,n] 2"},
      {{.input_shapes = {{"r", {2, 3}}}, .inputs = {"r"}, .outputs = {"s"}}, "r:f32[2,3] b:f32[2,1] -> s:f32[2,3] 1"},
      {{.input_shapes = {{"c", {1}}}}, R"(--input_shapes: the model has no input "c"; it has "a", "b")"},
      {{.dims = {{"m", 1}}}, R"(--dim: the model has no dynamic dimension "m"; it has "batch", "n")"},
      {{.outputs = {"t"}}, R"(--outputs: the model has no tensor "t"; it has "a", "b", "r", "s", "y")"},
      {{.input_shapes = {{"b", {2, 2}}}}, R"(--input_shapes: input "b": [2,2] contradicts the model's [batch,1])"},
      {{.input_shapes = {{"b", {2, 1}}}, .dims = {{"batch", 3}}},
       R"(--input_shapes: input "b": [2,1] makes "batch" 2, but it is also given as 3)"},
  };
  for (const auto& [options, expected] : cases) {
    EXPECT_EQ(outline(source, options), expected);
    EXPECT_EQ(outline(folder / "model.circle", options), expected);
  }
}

TEST_F(Importing, IgnoresWhatLiesOutsideTheCut) {
  const std::string source = define("(float[2] x) => (float[2] y) { a = Odd(x)  b = Relu(a)  y = Odd(b) }");
  EXPECT_EQ(outline(source, {.input_shapes = {{"a", {2}}}, .inputs = {"a"}, .outputs = {"b"}}),
            "a:f32[2] -> b:f32[2] 1");
}

TEST_F(Importing, TellsOfANewOpsetAndOfNarrowing) {
  std::string notices;
  const std::string source = define("(double[2] x) => (double[2] y) { y = Relu(x) }", 99);
  EXPECT_EQ(outline(source, {.notify = [&](const std::string& text) { notices += text; }}), "x:f32[2] -> y:f32[2] 1");
  EXPECT_NE(notices.find("opset 99 is newer"), std::string::npos);
  EXPECT_NE(notices.find("float64 is narrowed"), std::string::npos);
}

InputShapes parse_input_shapes(std::string_view text) {
  InputShapes shapes;
  driver::Option{"input_shapes", &shapes, ""}.set(text);
  return shapes;
}

TEST(InputShapes, TakeBlanksAndAnyName) {
  EXPECT_EQ(parse_input_shapes(" past.0/key:0 [1, 2] , x[0][3],s[]"),
            (InputShapes{{"past.0/key:0", {1, 2}}, {"x[0]", {3}}, {"s", {}}}));
  for (const char* text : {"x", "x[1", "x[-2]", "x[1,,2]", "x[1],x[1]"}) {
    EXPECT_THROW(parse_input_shapes(text), UsageError) << text;
  }
}

}  // namespace
}  // namespace circlet
