#include <gtest/gtest.h>

#include "backend/write.h"
#include "frontend/read.h"
#include "ir/text/parser.h"
#include "tests/support/programs.h"

namespace circlet {
namespace {

class CircleInterpreter : public testing::Test {
 protected:
  ProgramResult run(const char* model, const char* in, const char* out,
                    const std::vector<std::string>& flags = {}) const {
    write_circle(parse_model(model), folder / "m.circle");
    return run_program("circle-interpreter", concatenated(flags, {folder / "m.circle", folder / in, folder / out}));
  }
  void expect_failure(const char* model, const char* cause) const {
    const ProgramResult result = run(model, "in", "out");
    EXPECT_EQ(result.status, 1);
    EXPECT_NE(result.err.find(cause), std::string::npos) << result.err;
  }

  static constexpr const char* negate = "input x: f32[2]\n y = NEG(x)\n output y";
  static constexpr const char* negate_any = "input x: f32[n]\n y = NEG(x)\n output y";
  static constexpr const char* swap = "input a: f32[2]\n input b: f32[2]\n output b\n output a";
  const TemporaryFolder folder;
  const Tensor x = parse_tensor("f32[2]{1,-2}"), y = parse_tensor("f32[2]{-1,2}");
};

TEST_F(CircleInterpreter, ExchangesRawBytes) {
  write_raw(x, folder / "in0");
  EXPECT_NE(run(negate, "in", "out", {"--repeat", "3", "--threads", "2"}).out.find("median "), std::string::npos);
  EXPECT_EQ(file_bytes(folder / "out0"), std::string("\0\0\x80\xbf\0\0\0\x40", 8));
  expect_failure(negate_any, "give --input_shapes");
  EXPECT_EQ(run(negate_any, "in", "sized", {"--input_shapes", "x[2]", "--reference"}).status, 0);
  EXPECT_EQ(file_bytes(folder / "sized0"), file_bytes(folder / "out0"));
}

TEST_F(CircleInterpreter, ExchangesNpyFiles) {
  write_npy(x, folder / "in0.npy");
  write_npy(y, folder / "in1.npy");
  run(negate_any, "in", "out");
  EXPECT_TRUE(identical(read_npy(folder / "out0.npy"), y));
  run(negate, "in1.npy", "one.npy");
  EXPECT_TRUE(identical(read_npy(folder / "one.npy"), x));
  run(swap, "in.npy", "two.npy");
  EXPECT_TRUE(identical(read_npy(folder / "two1.npy"), x));
}

TEST_F(CircleInterpreter, ProfilesWhatItRan) {
  const char* const swish = "input x: f32[2]\n s = LOGISTIC(x)\n y = MUL(x, s)\n output y";
  write_raw(x, folder / "in0");
  const std::string fused = run(swish, "in", "out", {"--profile", "--repeat", "2"}).out;
  EXPECT_NE(fused.find("100.0 %  1 x SWISH\n"), std::string::npos) << fused;
  EXPECT_NE(fused.find("100.0 %  node \"y\" (SWISH): f32[2]\n"), std::string::npos) << fused;
  const std::string written = run(swish, "in", "out", {"--profile", "--no-fuse"}).out;
  EXPECT_NE(written.find("1 x LOGISTIC\n"), std::string::npos) << written;
}

TEST_F(CircleInterpreter, NamesTheInputThatDoesNotFit) {
  expect_failure(negate, "in0: cannot open it");
  folder.write("in0", "abc");
  expect_failure(negate, "input \"x\"");
  write_npy(x, folder / "in0");
  expect_failure(negate, "looks like a NumPy array");
  write_npy(parse_tensor("f64[2]{1,2}"), folder / "in0.npy");
  expect_failure(negate, "it holds f64[2], but the model takes f32[2]");
}

TEST_F(CircleInterpreter, RejectsBadArguments) {
  for (const char* flag :
       {"--threads=0", "--repeat=0", "--repeat=-1", "--repeat=2x", "--input_shapes=x[3]", "--input_shapes=x", "--no"}) {
    const ProgramResult result = run(negate, "in", "out", {flag});
    EXPECT_EQ(result.status, 1) << flag;
    EXPECT_TRUE(result.err.ends_with("Run with --help for the usage.\n")) << result.err;
  }
}

}  // namespace
}  // namespace circlet
