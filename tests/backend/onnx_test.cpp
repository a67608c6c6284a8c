// The files of the ONNX writer. tests/interop/test_onnx_output.py judges their values.
#include <gtest/gtest.h>

#include "backend/onnx/write_onnx.h"
#include "frontend/read.h"
#include "ir/text/parser.h"
#include "tests/support/programs.h"

namespace circlet {
namespace {

class OnnxOutput : public testing::Test {
 protected:
  TemporaryFolder folder;
  const std::string path = folder / "m.onnx";
  const Model model =
      parse_model("input x: f32[500]\n h = ADD(x, f32[500]{...})\n y = MUL(h, f32[500]{...})\n output y");
  const OnnxOptions small_files{.largest_plain_file = 2000};
};

TEST_F(OnnxOutput, LargeWeightsGoToAFileOfTheirOwn) {
  write_onnx(model, path);
  EXPECT_EQ(folder.entries(), std::vector<std::string>{"m.onnx"});
  // The second run finds the weights of the first.
  for (int run = 0; run < 2; ++run) {
    const uint64_t size = write_onnx(model, path, small_files);
    EXPECT_EQ(size, file_bytes(path).size() + file_bytes(path + ".data").size());
  }
  EXPECT_LT(file_bytes(path).size(), 500);
  const Model read = read_onnx(path);
  for (const size_t i : {0, 1}) {
    EXPECT_TRUE(identical(read.main().nodes().at(i)->inputs[1]->constant->load(),
                          model.main().nodes()[i]->inputs[1]->constant->load()));
  }
  EXPECT_NE(error_of([&] { onnx_in_memory(model, small_files); }).find("needs a file"), std::string::npos);
}

TEST_F(OnnxOutput, TheWeightsOfAnotherModelSurvive) {
  folder.write("m.onnx.data", "theirs");
  EXPECT_NE(error_of([&] { write_onnx(model, path, small_files); }).find("would overwrite"), std::string::npos);
  EXPECT_EQ(folder.entries(), std::vector<std::string>{"m.onnx.data"});
  EXPECT_EQ(file_bytes(path + ".data"), "theirs");
}

TEST_F(OnnxOutput, WhatOnnxLacksIsRefusedByName) {
  const Model mirrored = parse_model("input x: f32[4]\n y = MIRROR_PAD(x, i32[1,2]{2,2}, mode=1)\n output y");
  EXPECT_EQ(error_of([&] { write_onnx(mirrored, path); }),
            path + ": node \"y\" (MIRROR_PAD): ONNX has no symmetric padding");
  EXPECT_TRUE(folder.entries().empty());
}

}  // namespace
}  // namespace circlet
