#include <gtest/gtest.h>

#include "frontend/read.h"
#include "ir/text/parser.h"
#include "ir/text/printer.h"
#include "passes/pipelines.h"
#include "target/target_file.h"
#include "tests/passes/checks.h"
#include "tests/support/programs.h"

namespace circlet {
namespace {

TEST(TextIr, CompleteTextGivesTheSameModelBack) {
  Model encoder = read_onnx("res/encoder/model.onnx");
  optimize(encoder, {.target = load_target("npu")});
  std::vector<Model> models;
  models.push_back(std::move(encoder));
  for (const char* name : {"quantized", "while_loop", "named_batch"}) {
    models.push_back(read_circle(fmt::format("tests/released/12b0939/{}/model.circle", name)));
  }
  for (const Model& model : models) {
    const std::string text = to_text(model, TextStyle::Complete);
    const Model parsed = parse_model(text);
    EXPECT_EQ(to_text(parsed, TextStyle::Complete), text);
    EXPECT_TRUE(same_values(model, parsed));
  }
}

TEST(TextIr, KeepsFormulasOfDimensionsAndScalesByChannel) {
  const std::string text = R"(input "a b/c": f32[n,2]
y = CONCATENATION("a b/c", "a b/c"): f32[2*n,2]
w = DEQUANTIZE(i8[2]<axis 0 [0.5,0.25] [0,1]>{3,4}): f32[2]
output y
output w as "w/0"
)";
  const Model model = parse_model(text);
  EXPECT_EQ(to_text(model, TextStyle::Complete), text);
  EXPECT_EQ(model.main().outputs()[0].value->type.shape[0], Dim::symbol("n") * 2);
}

TEST(TextIr, ReadsAFileFromWindowsAlike) {
  EXPECT_EQ(to_text(parse_model("\xEF\xBB\xBFinput x:\tf32[2, 3] // data\r\n\r\n  y = ADD( x, 1.0 )\r\noutput y")),
            to_text(parse_model("input x: f32[2,3]\ny = ADD(x, 1.0)\noutput y\n")));
}

TEST(TextIr, ErrorsNameTheLineAndTheCause) {
  for (const auto& [line, message] : std::vector<std::pair<std::string, std::string>>{
           {"y = TRANSPOS(x, [0])", R"(there is no operator "TRANSPOS": did you mean TRANSPOSE?)"},
           {"y = ABS(z)", R"("z" is not defined)"},
           {"x = ABS(x)", R"("x" is defined twice)"},
           {"y = ABS(x", "the line ends early"},
           {"y = ABS(x) x", R"(expected the end of the line before "x")"},
           {"y, z = ABS(x)", "it has 1 results, not 2"},
           {"y = ADD(x, f32[2]{1})", "f32[2] has 2 elements, not 1"},
           {"y = i8[1]{300}", "an element does not fit i8"},
           {"y = ADD(x, 1.0.0)", R"("1.0.0" is not a valid number here)"},
           {"input z: float[2]", R"("float" is no element type, such as f32, i64 or bool)"}}) {
    const std::string text = "input x: f32[2]\n" + line;
    EXPECT_EQ(error_of([&] { parse_model(text); }), "line 2: " + message);
  }
}

}  // namespace
}  // namespace circlet
