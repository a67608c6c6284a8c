// The command lines of ONE's tools. What each rewriting flag does is in tests/passes/cases/one_flags.txt.
#include <gtest/gtest.h>

#include <algorithm>

#include "backend/write.h"
#include "frontend/read.h"
#include "ir/metadata/origin_tables.h"
#include "ir/text/parser.h"
#include "passes/one_compat/flags.h"
#include "passes/pipelines.h"
#include "tests/passes/checks.h"
#include "tests/support/programs.h"

namespace circlet {
namespace {

class OneFlags : public testing::Test {
 protected:
  ProgramResult run_on(const Model& model, const std::vector<std::string>& arguments) {
    write_circle(model, folder / "in.circle");
    return run_program("circle2circle", concatenated(arguments, {folder / "in.circle", output}));
  }
  static testing::AssertionResult says(const std::string& text, const std::string& passage) {
    return testing::AssertionResult(text.find(passage) != text.npos) << passage << " is not in:\n" << text;
  }

  const Model idle = parse_model("input x: f32[4]\na = MUL(x, 1.0)\ny = EXP(a)\noutput y");
  TemporaryFolder folder;
  const std::string output = folder / "out.circle";
};

TEST_F(OneFlags, TheManualHasTheTable) {
  std::string rows;
  for (const OneFlag& flag : one_flags()) {
    std::vector<std::string_view> filters;
    for (const RuleFilter& filter : flag.filters) filters.push_back(filter.name);
    rows += fmt::format("| `--{}` | {} | {} |\n", flag.name, summary_of(flag), fmt::join(filters, ", "));
  }
  EXPECT_TRUE(file_bytes("docs/one-flags.md").ends_with("|---|\n" + rows)) << rows;
}

TEST_F(OneFlags, BothCompilersKnowEveryFlagAndKeepTheirHelpShort) {
  for (const char* program : {"onnx2circle", "circle2circle"}) {
    const std::string help = run_program(program, {"--help-all"}).out;
    for (const OneFlag& flag : one_flags()) EXPECT_TRUE(says(help, fmt::format("--{}", flag.name)));
    EXPECT_LE(std::ranges::count(run_program(program, {"--help"}).out, '\n'), 40);
  }
}

TEST_F(OneFlags, AllTogetherKeepValues) {
  PipelineOptions options;
  for (const OneFlag& flag : one_flags()) {
    if (flag.kind == OneFlag::Kind::Rewrites) options.one_flags.emplace(flag.name);
  }
  const Model before = read_onnx("res/encoder/model.onnx");
  Model after = before.clone();
  optimize(after, options);
  EXPECT_GT(count_of(after, Op::Gelu), 0);
  EXPECT_EQ(count_of(after, Op::Softmax), 0);
  EXPECT_TRUE(same_values(before, after));
}

TEST_F(OneFlags, DuplicateWeightsAreSharedAtAnySize) {
  Model model = parse_model("input x: f32[20000]\na = ADD(x, 1.0)\nb = MUL(a, 1.0)\noutput b");
  Graph& graph = model.main();
  const std::vector<const Node*> nodes = graph.nodes();
  for (const Node* node : nodes)
    graph.set_input(node, 1, graph.add_constant("w", Tensor::filled(DType::F32, {20000}, 2)));
  optimize(model, {.one_flags = {"remove_duplicate_const"}});
  EXPECT_EQ(graph.nodes()[0]->inputs[1], graph.nodes()[1]->inputs[1]);
}

TEST_F(OneFlags, OneThatChangesValuesStopsTheRunOnlyIfItWouldAct) {
  EXPECT_EQ(run_on(idle, {"--remove_quantdequant", "--fuse_bcq", "--unroll_lstm"}).status, 0);
  EXPECT_TRUE(file_bytes(output) == file_bytes(folder / "in.circle"));
  const std::pair<const char*, const char*> cases[] = {
      {"--remove_quantdequant", "q = QUANTIZE(x): i8[4]<0.5,0>\ny = DEQUANTIZE(q)"},
      {"--make_batchnorm_gamma_positive", "m = MUL(x, f32[4]{1,-1,1,1})\ny = ADD(m, 2.0)"},
      {"--remove_gather_guard", "input i: i32[1]\na = ADD(i, 4)\nm = FLOOR_MOD(a, 4)\ny = GATHER(x, m)"},
      {"--fuse_bcq", "y = i32[1]{-1999999973}"}};
  for (const auto& [flag, lines] : cases) {
    const ProgramResult result = run_on(parse_model(fmt::format("input x: f32[4]\n{}\noutput y", lines)), {flag});
    EXPECT_EQ(result.status, 1);
    EXPECT_TRUE(says(result.err, fmt::format("{} would change this model, but is not implemented: ", flag)));
  }
}

TEST_F(OneFlags, AnExecutionPlanLastsAsLongAsItsGraph) {
  Model model = idle.clone();
  model.metadata = {{"ONE_execution_plan_table", "plan"}};
  optimize(model, {.one_flags = {"remove_unnecessary_add"}});
  EXPECT_EQ(model.metadata.size(), 1);
  optimize(model, {.one_flags = {"remove_unnecessary_mul"}});
  EXPECT_TRUE(model.metadata.empty());
}

TEST_F(OneFlags, ProfileDataNamesWhatWasMerged) {
  run_on(parse_model("input x: f32[4]\na = SQRT(x)\ny = DIV(1.0, a)\noutput y"),
         {"--fuse_rsqrt", "--generate_profile_data"});
  EXPECT_EQ(read_origin_tables(read_circle(output).metadata, 1), (std::vector<Origins>{{"a", "y"}}));
}

TEST_F(OneFlags, SaveOpsWritesAListAndNoModel) {
  run_on(idle, {"--save_ops"});
  EXPECT_EQ(file_bytes(output + ".ops"), "Circle.mul\nCircle.exp\n");
  EXPECT_EQ(folder.entries(), (std::vector<std::string>{"in.circle", "out.circle.ops"}));
}

TEST_F(OneFlags, VerboseNamesEachPassThatActed) {
  EXPECT_EQ(run_on(idle, {"-V", "--remove_unnecessary_mul"}).err, "one_simplify: 1 operators, -1 MUL\n");
}

TEST_F(OneFlags, VerboseOutlastsItsReader) {
  write_circle(idle, folder / "in.circle");
  EXPECT_EQ(run_program("circle2circle", {"-V", "--O1", folder / "in.circle", output}, Errors::Unread).status, 0);
  EXPECT_EQ(count_of(read_circle(output), Op::Mul), 0);
}

TEST_F(OneFlags, ShapesAreCheckedOnRequest) {
  EXPECT_EQ(run_on(idle, {"--check_shapeinf"}).status, 0);
  EXPECT_TRUE(
      says(run_on(parse_model("input x: f32[n]\ny = EXP(x)\noutput y"), {"--check_shapeinf"}).err, "(EXP) gives"));
  EXPECT_EQ(run_on(parse_model("input x: f32[n,2]\ny = EXP(x)\noutput y"), {"--check_dynshapeinf"}).status, 0);
  EXPECT_TRUE(says(run_on(parse_model("input x: f32[n,m]\ny = EXP(x)\noutput y"), {"--check_dynshapeinf"}).err,
                   "(EXP) gives f32[n,m]"));
}

TEST_F(OneFlags, CircleInspectHasOnesLists) {
  write_circle(parse_model(R"(input x: f32[n,2,2,1]
                              w = f32[1,1,1,1]{2}
                              c = CONV_2D(x, w, stride_h=1, stride_w=1)
                              e = Erf(w)
                              y = CONV_2D(c, e, stride_h=1, stride_w=1)
                              output y)"),
               output);
  const auto list = [&](const char* flag) { return run_program("circle-inspect", {flag, output}).out; };
  EXPECT_EQ(list("--operators"), "CONV_2D\nCUSTOM(Erf)\nCONV_2D\n");
  EXPECT_EQ(list("--conv2d_weight"), "CONV_2D,CONST\nCONV_2D,CUSTOM(Erf)\n");
  EXPECT_EQ(list("--op_version"), "CONV_2D,1\nCUSTOM(Erf),1\n");
  EXPECT_EQ(list("--constants"), "w\n");
  EXPECT_TRUE(list("--tensor_dtype").starts_with("x FLOAT32\n"));
  EXPECT_TRUE(list("--tensor_shape").starts_with("x [-1,2,2,1]\n"));
}

TEST_F(OneFlags, EveryProgramHasAVersionAndSuggestsOptions) {
  const std::array<const char*, 3> cases[] = {
      {"onnx2circle", "-O1", "--O1"},
      {"circle2circle", "--fuse_batchnorm_with_cnov", "--fuse_batchnorm_with_conv"},
      {"circle-interpreter", "--thread=2", "--threads"},
      {"value-test", "--rtoll", "--rtol"}};
  for (const auto& [program, typed, meant] : cases) {
    const ProgramResult result = run_program(program, {typed});
    EXPECT_EQ(result.status, program == std::string("circle-interpreter") ? 1 : 255);
    EXPECT_TRUE(says(result.err, fmt::format("did you mean {}?", meant)));
    EXPECT_EQ(run_program(program, {"--version"}).out,
              fmt::format("{} (Circlet) {}", program, run_program(program, {"--version_only"}).out));
  }
}

}  // namespace
}  // namespace circlet
