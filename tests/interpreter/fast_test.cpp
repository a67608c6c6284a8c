// Each fast kernel beside the float64 reference, for each instruction set that the machine has.
#include <gtest/gtest.h>

#include "interpreter/fast/kernels.h"
#include "interpreter/fast/simd.h"
#include "interpreter/interpreter.h"
#include "tests/interpreter/close.h"
#include "tests/support/graph_text.h"

namespace circlet {
namespace {

/// `application` reads `x`, which is random * spread + offset.
void expect_fast_agrees(const Ints& extents, const std::string& application, double tolerance, double spread = 1,
                        double offset = 0) {
  const std::string text = fmt::format("input x: f32{}\n y = {}\n output y", extents, application);
  SCOPED_TRACE(fmt::format("{} on random * {} + {}", text, spread, offset));
  const Model model = parse_model(text);
  fast::ThreadPool threads(1);
  ASSERT_TRUE(fast::prepare(*model.main().nodes()[0], threads));
  Tensor x = random_tensor(DType::F32, extents, 7);
  for (float& element : x.as<float>()) element = element * spread + offset;
  const Tensor expected = Interpreter(model, {Mode::Reference64}).run({x})[0];
  fast::for_each_instruction_set([&](std::string_view name) {
    const Tensor alone = Interpreter(model, {Mode::Fast, 1}).run({x})[0];
    EXPECT_TRUE(is_close(alone, expected, tolerance)) << name;
    EXPECT_TRUE(identical(Interpreter(model, {Mode::Fast, 2}).run({x})[0], alone)) << name;
  });
}

TEST(FastNorm, HandlesEveryTail) {
  for (const int64_t n : {1, 2, 3, 7, 8, 9, 17, 31, 32, 33, 63, 65, 131}) {
    const std::string weights = fmt::format("f32[{}]{{...}}", n);
    expect_fast_agrees({n % 5 + 1, n}, fmt::format("LayerNorm(x, {0}, {0}, axis=-1, epsilon=1e-5)", weights), 2e-6);
    expect_fast_agrees({2, n}, fmt::format("RMS_NORM(x, {}, epsilon=1e-5)", weights), 2e-6);
  }
}

TEST(FastNorm, SplitsManyRowsAndLongOnes) {
  for (const Ints& extents : {Ints{700, 101}, Ints{2, 20011}}) {
    expect_fast_agrees(extents, "NORM(x, x, axes=[1], centred=1, epsilon=1e-5)", 4e-6);
  }
}

TEST(FastNorm, TakesScaleAndShiftOfAnyShape) {
  for (const char* shape : {"[]", "[11]", "[5,1]", "[3,1,1]", "[2,1,1,11]", "[2,3,5,11]"}) {
    expect_fast_agrees({2, 3, 5, 11}, fmt::format("NORM(x, f32{}{{...}}, axes=[2,3], centred=1)", shape), 2e-6);
    expect_fast_agrees({2, 3, 5, 11}, fmt::format("NORM(x, f32[3,1,1]{{...}}, f32{}{{...}}, axes=[3])", shape), 2e-6);
  }
}

TEST(FastNorm, StaysAccurateWhereFloat32Cancels) {
  for (const auto& [spread, offset] : {std::pair{1.0, 1e6}, {1e-3, 1e3}, {1e-3, 0.0}, {0.0, 123.456}}) {
    expect_fast_agrees({5, 77}, "NORM(x, axes=[1], centred=1, epsilon=1e-12)", 2e-6, spread, offset);
  }
}

TEST(FastProducts, FullyConnectedHandlesEveryTailAndCrossesItsBlocks) {
  const auto check = [](int64_t rows, int64_t units, int64_t depth) {
    const auto layer = fmt::format("FULLY_CONNECTED(x, f32[{0},{1}]{{...}}, f32[{0}]{{...}})", units, depth);
    expect_fast_agrees({rows, depth}, layer, 5e-5);
  };
  for (int64_t rows = 1; rows <= 13; ++rows) check(rows, 3 * rows + 1, 14 - rows);
  check(245, 35, 9);
  check(7, 261, 259);
}

TEST(FastProducts, BatchMatMulBroadcastsAndTakesAdjoints) {
  expect_fast_agrees({2, 1, 7, 5}, "BATCH_MATMUL(x, f32[3,5,19]{...})", 1e-5);
  expect_fast_agrees({2, 5, 7}, "BATCH_MATMUL(x, f32[33,5]{...}, adjoint_lhs=1, adjoint_rhs=1)", 1e-5);
  expect_fast_agrees({3, 37, 6}, "BATCH_MATMUL(x, x, adjoint_rhs=1)", 1e-5);
}

TEST(FastProducts, ConvolutionPadsAndStrides) {
  expect_fast_agrees({2, 7, 6, 3}, "CONV_2D(x, f32[17,3,2,3]{...}, f32[17]{...}, stride_h=2, stride_w=1)", 1e-5);
}

}  // namespace
}  // namespace circlet
