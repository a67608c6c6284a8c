#include <gtest/gtest.h>

#include "tests/support/programs.h"

namespace circlet {
namespace {

const std::string scaled_twice = "input x: f32[2]\na = MUL(x, 1.0)\nb = EXP(a)\nc = EXP(x)\ny = ADD(b, c)\noutput y\n";

TEST(CircletOpt, RunsTheNamedPassesAndPrintsTheIrAfterEach) {
  const TemporaryFolder folder;
  const ProgramResult result = run_program(
      "circlet-opt", {"--passes", "dce,canonicalize,cse", "--print_after_all", folder.write("m", scaled_twice)});
  EXPECT_EQ(result.out, "input x: f32[2]\nb = EXP(x): f32[2]\ny = ADD(b, b): f32[2]\noutput y\n");
  EXPECT_TRUE(
      result.err.starts_with("// After canonicalize (phase custom)\ninput x: f32[2]\nb = EXP(x): f32[2]\nc = "));
  EXPECT_TRUE(result.err.ends_with("// After cse (phase custom)\n" + result.out + "\n"));
}

TEST(CircletOpt, RunsThePipelineOnAnOnnxModel) {
  const ProgramResult result =
      run_program("circlet-opt", {"--target", "npu", "--print_after_all", "res/layernorm_3x16_opset17/model.onnx"});
  EXPECT_NE(result.out.find(" = INSTANCE_NORM("), std::string::npos) << result.out << result.err;
  EXPECT_NE(result.err.find("// After lower_norms (phase optimize)"), std::string::npos);
}

TEST(CircletOpt, TellsBadArgumentsFromBadText) {
  const TemporaryFolder folder;
  EXPECT_EQ(run_program("circlet-opt", {"--passes", "nothing", folder.write("good", scaled_twice)}).status, 255);
  const ProgramResult result = run_program("circlet-opt", {folder.write("bad", "input x: f32[2]\noutput y")});
  EXPECT_EQ(result.status, 1);
  EXPECT_EQ(result.err, "circlet-opt: " + folder / "bad" + ": line 2: \"y\" is not defined\n");
}

}  // namespace
}  // namespace circlet
