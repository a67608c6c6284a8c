// The tools lose no data: neither the files that they read, nor what they print.
#include <gtest/gtest.h>
#include <onnx/onnx_pb.h>

#include <filesystem>

#include "backend/write.h"
#include "ir/text/parser.h"
#include "tests/support/onnx_text.h"
#include "tests/support/programs.h"

namespace circlet {
namespace {

class ProtectedFiles : public testing::Test {
 protected:
  void expect_kept(const std::string& path, const std::string& program, const std::vector<std::string>& arguments) {
    const std::string before = file_bytes(path);
    const ProgramResult result = run_program(program, arguments);
    EXPECT_NE(result.status, 0);
    EXPECT_NE(result.err.find("overwrit"), std::string::npos) << result.err;
    EXPECT_EQ(file_bytes(path), before) << path;
  }
  std::string circle(const std::string& name, const std::string& op) {
    write_circle(parse_model("input x: f32[2]\n y = " + op + "(x)\n output y"), folder / name);
    return folder / name;
  }
  /// Runs a command of the shell, with our programs on its path. Returns its exit status.
  int shell(const std::string& command) {
    const std::filesystem::path programs = std::filesystem::canonical("/proc/self/exe").parent_path();
    return WEXITSTATUS(std::system(
        fmt::format("cd '{}' && $CIRCLET_EMULATOR '{}'/{}", folder.path(), programs.string(), command).c_str()));
  }

  TemporaryFolder folder;
};

TEST_F(ProtectedFiles, ExternalWeightsSurviveEvenIfTheyAreNotNeeded) {
  onnx::ModelProto proto;
  proto.ParseFromString(onnx_bytes("(float[1] x) => (float[1] y) <float[1] w = {1}> { h = Neg(x) y = Add(h, w) }"));
  onnx::TensorProto& weights = *proto.mutable_graph()->mutable_initializer(0);
  weights.clear_float_data();
  weights.set_data_location(onnx::TensorProto::EXTERNAL);
  weights.add_external_data()->set_key("location");
  weights.mutable_external_data(0)->set_value("data0");
  const std::string model = folder.write("m.onnx", proto.SerializeAsString()), data = folder.write("data0", "abcd");
  std::filesystem::create_symlink(data, folder / "link");
  folder.write("in0", "efgh");
  expect_kept(data, "onnx2circle", {model, data});
  expect_kept(data, "onnx2circle", {"--outputs", "h", model, folder / "link"});
  expect_kept(data, "circle-interpreter", {model, folder / "in", folder / "data"});
}

TEST_F(ProtectedFiles, NoToolWritesOverItsInputs) {
  const std::string a = circle("a.circle", "NEG"), b = circle("other", "ABS"), input = folder / "input_0.npy";
  write_npy(parse_tensor("f32[2]{1,2}"), input);
  expect_kept(a, "circle2circle", {a, a});
  expect_kept(input, "circle-interpreter", {a, input, input});
  expect_kept(a, "value-test", {a, b, "--save", folder.path()});
  expect_kept(input, "value-test", {circle("first", "NEG"), b, "--data", input, "--save", folder.path()});
}

TEST_F(ProtectedFiles, AModelOnStandardOutputHasNoSummaryInIt) {
  const std::string bytes = file_bytes(circle("in", "NEG"));
  for (const char* command :
       {"circle2circle in /dev/stdout 2>log | cat >out", "circle2circle in /dev/stdout 2>log >out"}) {
    EXPECT_EQ(shell(command), 0);
    EXPECT_EQ(file_bytes(folder / "out"), bytes) << command;
    EXPECT_NE(file_bytes(folder / "log").find("operators"), std::string::npos) << command;
  }
}

TEST_F(ProtectedFiles, AFailedWriteToStandardOutputIsAnError) {
  circle("in", "NEG");
  for (const std::string command : {"circle2circle in out", "circle-inspect --json in", "value-test in in",
                                    "circlet-opt in", "onnx2circle --help"}) {
    EXPECT_NE(shell(command + " 2>log >/dev/full"), 0) << command;
    EXPECT_NE(file_bytes(folder / "log").find("cannot write to standard output"), std::string::npos) << command;
  }
}

}  // namespace
}  // namespace circlet
