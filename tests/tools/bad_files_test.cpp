// Every tool turns a bad file down with the file, the node and the cause, and leaves the output alone.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>

#include "backend/write.h"
#include "frontend/read.h"
#include "interpreter/interpreter.h"
#include "ir/text/parser.h"
#include "tests/support/onnx_text.h"
#include "tests/support/programs.h"

namespace circlet {
namespace {

class BadFiles : public testing::Test {
 protected:
  void expect_refusal(const std::string& program, const std::vector<std::string>& arguments, const std::string& file,
                      const std::string& cause) const {
    const ProgramResult result = run_program(program, arguments);
    EXPECT_EQ(result.status, program == "value-test" ? 2 : 1) << program << " on " << cause;
    EXPECT_TRUE(result.err.find(file + ": ") != result.err.npos && result.err.find(cause) != result.err.npos)
        << result.err << "lacks " << cause;
    EXPECT_EQ(file_bytes(output), "earlier");
  }
  void expect_refusal_by_all(const std::string& converter, const std::string& file, const std::string& cause) const {
    expect_refusal(converter, {file, output}, file, cause);
    expect_refusal("circle-interpreter", {file, folder / "in", folder / "out"}, file, cause);
    expect_refusal("value-test", {file, file}, file, cause);
  }
  std::string onnx_file(const std::string& inputs, const std::string& nodes, const std::string& functions = "") const {
    return folder.write("m.onnx",
                        onnx_bytes(fmt::format("({}) => (float[1] y) {{ {} }} {}", inputs, nodes, functions)));
  }

  const TemporaryFolder folder;
  const std::string output = folder.write("out0", "earlier");
};

/// `name` calls `callee` twice.
std::string doubling_function(const std::string& name, const std::string& callee) {
  return fmt::format(R"(<domain: "local", opset_import: ["" : 17]> {} (a) => (c) {{ b = {}(a)  c = {}(b) }} )", name,
                     callee, callee);
}

TEST_F(BadFiles, OnnxGraphs) {
  const std::array<const char*, 3> rows[] = {
      {"float[2] x", "t = Neg(y)  y = Neg(t)", R"(cycle: node "y" (Neg))"},
      {"float[2] x", "y = Neg(x)  y = Abs(x)", R"(tensor "y" is defined twice)"},
      {"float[3] w = {1.0}", "y = Neg(w)", R"(initializer "w": shape [3] needs 3 values, but has 1)"},
      {"float[4294967296,4294967296] x", "y = Neg(x)",
       R"(input "x": shape [4294967296,4294967296] is above the limit)"},
      {"float[1,1,1,1,1,1,1,1,1,1,1,1,1] x", "y = Neg(x)", "rank 13 is above the limit"},
      {"int64[1] s = {-3}", "y = ConstantOfShape(s)", "(ConstantOfShape): shape [-3] has a negative dimension"},
      {"float[1,2000000000,1,1] x", R"(y = DepthToSpace<mode = "CRD", blocksize = 2>(x))",
       "(DepthToSpace): a table of"},
      {"int64[2] s = {500000, 500000}", "y = ConstantOfShape(s)", "(ConstantOfShape): shape [500000,500000] is above"},
      {"float[2,2] x", "y = Transpose<perm = [0, 0]>(x)", "(Transpose): [0,0] is not a permutation"},
      {"float[2] x", "y = Softmax<axis = 5>(x)", "(Softmax): axis 5 is out of range"},
      {"float[2] x, int64[1] i = {2}", "y = Gather(x, i)", "(Gather): index 2 is out of range"},
      {"float[1,1,4] x", "y = MaxPool<kernel_shape = [2], strides = [0]>(x)", "stride or dilation is 0"},
      {"float[4] x, int64[1] z = {0}", "y = Slice(x, z, z, z, z)", "(Slice): a step is zero"},
  };
  for (const auto& [inputs, nodes, cause] : rows) expect_refusal_by_all("onnx2circle", onnx_file(inputs, nodes), cause);
}

TEST_F(BadFiles, FunctionsWithoutEnd) {
  const auto expect = [&](const std::string& functions, const std::string& cause) {
    expect_refusal_by_all("onnx2circle", onnx_file("float[1] x", "y = local.F0(x)", functions), cause);
  };
  expect(doubling_function("F0", "local.F0"), "the function calls itself");
  std::string functions = doubling_function("F40", "Neg");
  for (int i = 0; i < 40; ++i) functions += doubling_function(fmt::format("F{}", i), fmt::format("local.F{}", i + 1));
  expect(functions, R"(node "y" (local.F0): inlining makes more than)");
}

TEST_F(BadFiles, LoopsWithinLoopsAreNotAllUnrolled) {
  // The idle nodes count as inlined, and cost no time.
  std::string nodes = "y0 = Neg(x0)";
  for (int i = 0; i < 100; ++i) nodes += fmt::format("  idle{} = Neg(x0)", i);
  for (int i = 0; i < 3; ++i) {
    nodes = fmt::format(
        "y{1} = Loop<body = b (int64 i{0}, bool c{0}, float[1] x{0}) => (bool c{0}, float[1] y{0}) {{ {2} }}>(n, , "
        "x{1})",
        i, i + 1, nodes);
  }
  const Model model = read_onnx(onnx_file("float[1] x3, int64 n = {128}", nodes + "  y = Neg(y3)"));
  EXPECT_GT(model.graphs.size(), 1U);
}

TEST_F(BadFiles, OtherKindsOfFile) {
  write_circle(parse_model("y = NEG(f32[64]{...})\n output y"), folder / "good");
  const std::string good = file_bytes(folder / "good");
  const std::pair<std::string, const char*> rows[] = {
      {"", "the file is empty"},
      {"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"},
  };
  for (const auto& [bytes, cause] : rows) {
    expect_refusal_by_all("onnx2circle", folder.write("m.onnx", bytes), cause);
    expect_refusal_by_all("circle2circle", folder.write("m.circle", bytes), cause);
  }
  expect_refusal_by_all("circle2circle", folder.write("m.circle", good.substr(0, good.size() - 1)), "truncated");
}

TEST_F(BadFiles, SwappedArgumentsLeaveTheModelWhole) {
  const std::string model = onnx_file("float[1] x", "y = Neg(x)"), bytes = file_bytes(model),
                    circle = folder / "m.circle";
  expect_refusal("onnx2circle", {circle, model}, model, "are the arguments swapped?");
  ASSERT_EQ(run_program("onnx2circle", {model, circle}).status, 0);
  expect_refusal("onnx2circle", {circle, model}, model, "are the arguments swapped?");
  expect_refusal("circle2circle", {circle, model}, model, "are the arguments swapped?");
  expect_refusal("onnx2circle", {model, model}, model, "it is an ONNX model");
  EXPECT_EQ(file_bytes(model), bytes);
}

TEST_F(BadFiles, AnIndexOutOfRangeAtRunTime) {
  const std::string model = onnx_file("float[2] w = {1.0, 2.0}, int32[1] i", "y = Gather(w, i)");
  write_raw(parse_tensor("[2]"), folder / "in0");
  expect_refusal("circle-interpreter", {model, folder / "in", folder / "out"}, model, R"(node "y" (GATHER): index 2)");
}

TEST_F(BadFiles, AWhileThatNeverEnds) {
  const Model model = parse_model(R"(
      y = WHILE(1, cond_subgraph_index=1, body_subgraph_index=2): i32[]
      output y
    graph
      input x: i32[]
      more = GREATER(x, 0)
      output more
    graph
      input x: i32[]
      output x)");
  EXPECT_EQ(error_of([&] { Interpreter(model, {.max_subgraph_instructions = 99}).run({}); }),
            R"(node "y" (WHILE): it does not end within 99 instructions in subgraphs)");
  EXPECT_EQ(error_of([&] { Interpreter(model, {.max_loop_work = 1000}).run({}); }),
            R"(node "y" (WHILE): it does not end within 1000 operations: --max_loop_work allows more)");
}

TEST_F(BadFiles, FoldsThatAreCheapAloneStayOperatorsInTheirThousands) {
  std::string nodes = "y0 = Neg(x)";
  for (int i = 0; i < 1000; ++i) nodes += fmt::format("  c{0} = ConstantOfShape(s)  y{1} = Add(y{0}, c{0})", i, i + 1);
  const Model model = read_onnx(onnx_file("float[1] x, int64[1] s = {4000000}", nodes + "  y = Neg(y1000)"));
  EXPECT_LT(plain_circle_size(model), 1U << 30);
}

TEST_F(BadFiles, AConvolutionOfHoursIsNotFolded) {
  const Model model = read_onnx(onnx_file("int64[4] big = {1, 1, 2000, 2000}, int64[4] half = {1, 1, 1000, 1000}",
                                          "x = ConstantOfShape(big)  w = ConstantOfShape(half)  y = Conv(x, w)"));
  EXPECT_EQ(std::ranges::count(model.main().nodes(), Op::Conv2D, &Node::op), 1);
}

}  // namespace
}  // namespace circlet
