// --report. tests/interop/test_reports.py opens the pages in a browser.
#include <gtest/gtest.h>

#include <filesystem>

#include "compare/comparison_report.h"
#include "ir/text/parser.h"
#include "report/html/html.h"
#include "report/html/repeats.h"
#include "report/html/sentences.h"
#include "tests/support/programs.h"

namespace circlet {
namespace {

static_assert(!std::is_constructible_v<Html, std::string>, "markup comes from literals alone");

TEST(Report, AllButMarkupAndNumbersIsEscaped) {
  const std::string name = "<b a=\"'\">&\\ \x1b[31m\n\xff é {}";
  EXPECT_EQ(Html("<p>{}{}{:.1f}{}</p>", name, Html("<br>"), 0.25 + 1, '<').markup(),
            "<p>&lt;b a=&quot;&#39;&quot;&gt;&amp;\\ \\x1b[31m\\n\\xff é {}<br>1.2&lt;</p>");
  EXPECT_LT(Html("{}", std::string(100'000, 'x')).markup().size(), 1100);
  EXPECT_EQ(prose(R"(a < "b\"<" or ")").markup(), R"(a &lt; <code class="name">b\&quot;&lt;</code> or &quot;)");
  EXPECT_EQ(shortened("aééééééb", 8), "aé…ééb");
}

TEST(Report, FindsRepeatedLayers) {
  const auto outline = [](std::string_view letters) {
    std::vector<std::string> items;
    for (const char letter : letters) items.emplace_back(1, letter);
    std::string text;
    for (const auto& [first, length, times] : repeats_in(items)) {
      text += fmt::format("{}({})", times, letters.substr(first, length));
    }
    return text;
  };
  EXPECT_EQ(outline(""), "");
  EXPECT_EQ(outline("abba"), "1(abba)");
  EXPECT_EQ(outline("xabcabcabcabcy"), "1(x)4(abc)1(y)");
  EXPECT_EQ(outline("aaaaabaaaaabaaaaab"), "3(aaaaab)");
  EXPECT_EQ(gist_of(R"(TRANSPOSE [1,0] of i8[2,3]<0.5,0> before node "a\"[" (ADD))"),
            "TRANSPOSE [1,0] of i8 before node  (ADD)");
}

TEST(Report, ProfilesTheErrorAlongTheGraph) {
  const auto model = [](std::string_view scale, std::string_view unscale, std::string_view shift) {
    return parse_model(fmt::format(R"(input x: f32[2]
                                      scaled = MUL(x, {})
                                      back = MUL(scaled, {})
                                      shifted = ADD(back, {})
                                      y = NEG(shifted)
                                      output y)",
                                   scale, unscale, shift));
  };
  const Model a = model("2.0", "0.5", "1.0"), b = model("4.0", "0.25", "2.0");
  ComparisonReport report = compare_and_probe({"a", a}, {"b", b}, {}, {{"given", {parse_tensor("f32[2]{0,4}")}}});
  report.locate({});
  std::string text;
  for (const auto& sample : profile_errors(a, b, report.comparison, report.divergence, {}).points) {
    text += fmt::format("{} {}{}, ", sample.tensor, sample.error, sample.is_absorbed ? " absorbed" : "");
  }
  EXPECT_EQ(text, "scaled 1 absorbed, back 0, shifted 0.25, y 0.25, ");
}

TEST(Report, ABadPathIsRefusedBeforeAnythingIsWritten) {
  const TemporaryFolder folder;
  const std::string bytes = file_bytes("res/layernorm_3x16_opset17/model.onnx");
  const std::string model = folder.write("m.html", bytes), output = folder / "out.circle";
  std::filesystem::create_symlink("out.circle", folder / "link.html");
  std::filesystem::create_symlink("loop.html", folder / "loop.html");
  const std::vector<std::pair<std::string, int>> reports{
      {model, 255},
      {folder / "./out.circle", 255},
      {folder / "link.html", 255},
      {folder / "loop.html", 1},
      {folder / "nowhere/r.html", 1},
      {folder.path(), 1},
      {folder.write("weights", "1234"), 1},
      {folder.write("other.html", bytes), 1},
  };
  const std::vector<std::string> entries = folder.entries();
  for (const auto& [report, status] : reports) {
    const ProgramResult result = run_program("onnx2circle", {"--report", report, model, output});
    EXPECT_EQ(result.status, status) << report;
    EXPECT_TRUE(result.err.starts_with("onnx2circle: " + report)) << result.err;
    EXPECT_EQ(folder.entries(), entries);
  }
  EXPECT_EQ(run_program("value-test", {"--report", model, model, model}).status, 255);
  EXPECT_EQ(run_program("value-test", {"--report", folder.path(), model, model}).status, 2);
  EXPECT_EQ(file_bytes(model), bytes);
}

TEST(Report, ChangesNoResultAndIsWrittenOnFailureToo) {
  const TemporaryFolder folder;
  const std::string model = "res/encoder/model.onnx", page = folder.write("r.html", "earlier");
  const auto says = [&](std::string_view text) { return file_bytes(page).find(text) != std::string::npos; };
  ASSERT_EQ(run_program("onnx2circle", {"--target=npu", model, folder / "plain"}).status, 0);
  ASSERT_EQ(run_program("onnx2circle", {"--target=npu", "--report", page, model, folder / "told"}).status, 0);
  EXPECT_EQ(file_bytes(folder / "plain"), file_bytes(folder / "told"));
  EXPECT_TRUE(says("became INSTANCE_NORM") && says("ReduceMean") && says("stays because"));
  EXPECT_EQ(run_program("value-test", {"--report", page, model, folder / "told"}).status, 0);
  EXPECT_TRUE(says("<b>Equal</b>") && says("<circle"));
  EXPECT_EQ(run_program("value-test", {"--report", page, model, folder / "missing"}).status, 2);
  EXPECT_TRUE(says("<b>Not compared</b>") && says("missing"));
}

}  // namespace
}  // namespace circlet
