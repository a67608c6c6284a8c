// onnx2circle and circle2circle, as a user runs them.
#include <gtest/gtest.h>
#include <onnx/onnx_pb.h>

#include <filesystem>

#include "tests/support/onnx_text.h"
#include "tests/support/programs.h"

namespace circlet {
namespace {

class CompileCommand : public testing::Test {
 protected:
  /// The bytes that `program` writes.
  std::string written_by(const std::string& program, std::vector<std::string> arguments, const std::string& output) {
    arguments.push_back(folder / output);
    last = run_program(program, arguments);
    EXPECT_EQ(last.status, 0) << last.err;
    return file_bytes(folder / output);
  }
  bool printed(const std::string& text) const { return (last.out + last.err).find(text) != std::string::npos; }

  const std::string encoder = "res/encoder/model.onnx";
  TemporaryFolder folder;
  ProgramResult last;
};

TEST_F(CompileCommand, NoFlagChangesNothing) {
  const std::string naive = written_by("onnx2circle", {"--O0", encoder}, "naive.circle");
  EXPECT_TRUE(printed("CUSTOM \"Erf\""));
  EXPECT_TRUE(written_by("circle2circle", {folder / "naive.circle"}, "same.circle") == naive);
}

TEST_F(CompileCommand, OneCommandWritesWhatTwoDoInAnyFlagOrder) {
  const std::string once = written_by("onnx2circle", {"--fuse_layernorm", "--ln_to_instnorm", encoder}, "once.circle");
  written_by("onnx2circle", {encoder}, "plain.circle");
  const std::string plain = folder / "plain.circle";
  EXPECT_TRUE(written_by("circle2circle", {"--ln_to_instnorm", "--fuse_layernorm", plain}, "twice.circle") == once);
  EXPECT_TRUE(written_by("circle2circle", {"--ln_to_instnorm", plain}, "short.circle") == once);
  written_by("circle2circle", {"--fuse_layernorm", plain}, "fused.circle");
  EXPECT_TRUE(printed("stock runtimes need a further lowering"));
  EXPECT_TRUE(written_by("circle2circle", {"--ln_to_instnorm", folder / "fused.circle"}, "thrice.circle") == once);
}

TEST_F(CompileCommand, ExplainsAndSumsUp) {
  written_by("onnx2circle", {"--explain", "--target", "npu", encoder}, "npu.circle");
  for (const char* text : {"became INSTANCE_NORM", "ReduceMean", "stays because", "bytes transposed", "norms found"}) {
    EXPECT_TRUE(printed(text)) << text << " is not in:\n" << last.out;
  }
}

TEST_F(CompileCommand, OnertIsRefusedAFileAbove2GiB) {
  onnx::ModelProto proto;
  ASSERT_TRUE(
      proto.ParseFromString(onnx_bytes("(int32[1] i, float[1] w = {0.0}) => (float[1] y) { y = Gather(w, i) }")));
  onnx::TensorProto& weight = *proto.mutable_graph()->mutable_initializer(0);
  weight.set_dims(0, 600'000'000);
  weight.set_data_location(onnx::TensorProto::EXTERNAL);
  weight.add_external_data()->set_key("location");
  weight.mutable_external_data(0)->set_value("hollow");
  std::filesystem::resize_file(folder.write("hollow", ""), 4 * weight.dims(0));
  last =
      run_program("onnx2circle", {"--target=onert", folder.write("m.onnx", proto.SerializeAsString()), folder / "out"});
  EXPECT_TRUE(printed("onert reads no file above 2 GiB")) << last.err;
  EXPECT_EQ(folder.entries(), (std::vector<std::string>{"hollow", "m.onnx"}));
}

TEST_F(CompileCommand, BadArgumentsGive255AndBadFiles1) {
  const std::string output = folder.write("old.circle", "earlier");
  const std::vector<std::pair<std::vector<std::string>, int>> runs{
      {{encoder}, 255},
      {{"--no_such_flag", encoder, output}, 255},
      {{"--target", "gpu", encoder, output}, 255},
      {{"--ln_to_instnorm", "--ln_to_rmsnorm", encoder, output}, 255},
      {{"--nchw_to_nhwc_input_shape=nobody", encoder, output}, 1},
      {{folder / "missing.onnx", output}, 1},
  };
  for (const auto& [arguments, status] : runs) {
    last = run_program("onnx2circle", arguments);
    EXPECT_EQ(last.status, status) << last.err;
    EXPECT_FALSE(last.err.empty());
    EXPECT_EQ(file_bytes(output), "earlier");
  }
}

}  // namespace
}  // namespace circlet
