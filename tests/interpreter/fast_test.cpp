// Each fast kernel beside the float64 reference, for each instruction set that the machine has.
#include <gtest/gtest.h>

#include "interpreter/fast/kernels.h"
#include "interpreter/fast/simd/simd.h"
#include "interpreter/interpreter.h"
#include "ir/text/parser.h"
#include "tests/support/close.h"

namespace circlet {
namespace {

Model fast_model(const Ints& extents, const std::string& view) {
  Model model = parse_model(fmt::format("input x: f32{}\n y = {}\n output y", extents, view));
  fast::ThreadPool threads(1);
  EXPECT_TRUE(fast::prepare(*model.main().nodes()[0], threads)) << "it has no fast kernel";
  return model;
}

/// `view` reads `x`.
void expect_fast_agrees_on(const Tensor& x, const std::string& view, double tolerance) {
  SCOPED_TRACE(fmt::format("{} on {}", view, x.type()));
  const Model model = fast_model(x.extents(), view);
  const Tensor expected = Interpreter(model, {Mode::Reference64}).run({x})[0].converted(DType::F32);
  fast::for_each_instruction_set([&](std::string_view name) {
    const Tensor alone = Interpreter(model, {Mode::Fast, 1}).run({x})[0];
    EXPECT_TRUE(is_close(alone, expected, tolerance)) << name;
    EXPECT_TRUE(identical(Interpreter(model, {Mode::Fast, 2}).run({x})[0], alone)) << name;
  });
}

/// The same for x = random * spread + offset.
void expect_fast_agrees(const Ints& extents, const std::string& view, double tolerance, double spread = 1,
                        double offset = 0) {
  SCOPED_TRACE(fmt::format("random * {} + {}", spread, offset));
  const Tensor x = random_tensor(DType::F32, extents, 7);
  for (float& element : x.as<float>()) element = element * spread + offset;
  expect_fast_agrees_on(x, view, tolerance);
}

/// Random numbers, with NaN and both infinities among them.
Tensor with_non_numbers(const Ints& extents) {
  Tensor x = random_tensor(DType::F32, extents, 11);
  const std::span<float> elements = x.as<float>();
  elements[elements.size() / 7] = -fast::infinity;
  elements[elements.size() / 2] = std::numeric_limits<float>::quiet_NaN();
  elements.back() = fast::infinity;
  return x;
}

constexpr std::array<int64_t, 13> odd_lengths{1, 2, 3, 7, 8, 9, 17, 31, 32, 33, 63, 65, 131};
const std::array fast_functions{"EXP(x)",        "GELU(x)",     "GELU(x, approximate=1)",
                                "HARD_SWISH(x)", "LOGISTIC(x)", "NEG(x)",
                                "RELU(x)",       "RELU6(x)",    "RSQRT(x)",
                                "SQRT(x)",       "SQUARE(x)",   "SWISH(x)",
                                "TANH(x)"};

TEST(FastElementwise, FunctionsHandleTailsAndExtremes) {
  const Tensor extremes =
      parse_tensor("f32[19]{nan,inf,-inf,0,1e-40,-1e-30,1e-4,0.5,-0.5,9,-15,88.7,89,-87,-104,-200,3e38,-3e38,1e19}");
  for (const char* function : fast_functions) {
    expect_fast_agrees({16384 + 91}, function, 5e-7, 4);
    expect_fast_agrees_on(extremes, function, 5e-7);
  }
}

TEST(FastConvolution, WinogradHandlesEdgesAndFallsBackOnInfinities) {
  const std::string same =
      "CONV_2D(x, f32[67,3,3,65]{...}, f32[67]{...}, stride_h=1, stride_w=1, fused_activation_function=1)";
  // A sum of 585 products of this spread is about 1.
  constexpr double spread = 1.0 / 24;
  expect_fast_agrees({1, 14, 15, 65}, same, 3e-5, spread);
  expect_fast_agrees({2, 17, 16, 64}, "CONV_2D(x, f32[64,3,3,64]{...}, _, padding=1, stride_h=1, stride_w=1)", 3e-5,
                     spread);
  const Tensor spoilt = with_non_numbers({1, 14, 15, 65});
  for (float& element : spoilt.as<float>()) element *= spread;
  expect_fast_agrees_on(spoilt, same, 3e-6);
}

TEST(FastElementwise, SmallResultsKeepTheirDigits) {
  const Tensor x = parse_tensor("f32[9]{-9,-7,-5,-3,-0.51,0.49,1e-3,-1e-6,1e-20}");
  for (const char* function : {"EXP(x)", "GELU(x)", "LOGISTIC(x)", "SWISH(x)", "TANH(x)"}) {
    const Model model = fast_model(x.extents(), function);
    const std::vector<double> expected = Interpreter(model, {Mode::Reference64}).run({x})[0].to_doubles();
    fast::for_each_instruction_set([&](std::string_view name) {
      const std::vector<double> actual = Interpreter(model).run({x})[0].to_doubles();
      for (size_t i = 0; i < actual.size(); ++i) EXPECT_NEAR(actual[i] / expected[i], 1, 1e-6) << function << name << i;
    });
  }
}

TEST(FastElementwise, OperatorsBroadcastEitherWayAndActivate) {
  for (const char* op : {"ADD", "SUB", "MUL", "DIV", "MAXIMUM", "MINIMUM"}) {
    for (const char* other : {"[]", "[37]", "[5,1]", "[3,1,37]", "[2,1,1,1]"}) {
      expect_fast_agrees_on(with_non_numbers({3, 5, 37}), fmt::format("{}(x, f32{}{{...}})", op, other), 1e-7);
      expect_fast_agrees_on(with_non_numbers({3, 5, 1}), fmt::format("{}(f32{}{{...}}, x)", op, other), 1e-7);
    }
  }
  for (const int activation : {1, 2, 3}) {
    const auto sum = fmt::format("MUL(x, x, fused_activation_function={})", activation);
    expect_fast_agrees_on(with_non_numbers({2, 16391}), sum, 1e-7);
  }
  expect_fast_agrees({301, 111}, "SUB(x, f32[111]{...}, fused_activation_function=1)", 1e-7);
}

TEST(FastSoftmax, HandlesEveryTailAndMaskedRows) {
  for (const int64_t n : odd_lengths) {
    expect_fast_agrees({n % 4 + 1, n}, "SOFTMAX(x, beta=1.0)", 3e-7, 5, -1000);
    expect_fast_agrees_on(with_non_numbers({5, n}), "SOFTMAX(x, beta=1.0)", 3e-7);
  }
  expect_fast_agrees({3, 20011}, "SOFTMAX(x, beta=1.0)", 3e-7, 8);
}

TEST(FastReductions, FindTheMaximumOfEachRow) {
  expect_fast_agrees({3, 5, 37}, "REDUCE_MAX(x, [2])", 0);
  expect_fast_agrees_on(with_non_numbers({3, 5, 37}), "REDUCE_MAX(x, [-1], keep_dims=1)", 0);
}

TEST(FastReductions, SumOverAnyAxes) {
  for (const char* axes : {"[0]", "[2]", "[1,2]", "[0,2]", "[0,1,2]"}) {
    expect_fast_agrees({3, 5, 37}, fmt::format("MEAN(x, {})", axes), 1e-7, 1, 1e4);
    expect_fast_agrees_on(with_non_numbers({3, 1, 37}), fmt::format("SUM(x, {}, keep_dims=1)", axes), 1e-7);
  }
}

TEST(FastMovement, TransposesInEveryOrder) {
  for (Ints order{0, 1, 2, 3}; std::ranges::next_permutation(order).found;) {
    expect_fast_agrees({3, 19, 1, 37}, fmt::format("TRANSPOSE(x, {})", order), 0);
    expect_fast_agrees({5, 2, 17, 4}, fmt::format("TRANSPOSE(x, {})", order), 0);
  }
  expect_fast_agrees({259, 301}, "TRANSPOSE(x, [1,0])", 0);
  expect_fast_agrees({3, 301}, "TRANSPOSE(x, [1,0])", 0);
}

TEST(FastMovement, PadsEachSide) {
  for (const char* pads : {"0,0,0,0,0,0", "1,0,0,2,0,0", "0,0,0,0,3,1", "2,1,1,1,0,1"}) {
    for (const int64_t last : {1, 19}) {
      expect_fast_agrees({2, 3, last}, fmt::format("PADV2(x, i32[3,2]{{{}}}, -2.5)", pads), 0);
    }
  }
}

TEST(FastNorm, HandlesEveryTail) {
  for (const int64_t n : odd_lengths) {
    const std::string weights = fmt::format("f32[{}]{{...}}", n);
    expect_fast_agrees({n % 5 + 1, n}, fmt::format("LayerNorm(x, {0}, {0}, axis=-1, epsilon=1e-5)", weights), 2e-6);
    expect_fast_agrees({2, n}, fmt::format("RMS_NORM(x, {}, epsilon=1e-5)", weights), 2e-6);
  }
}

TEST(FastNorm, TakesShortRowsInGroups) {
  for (const int64_t n : {16, 24, 32, 48, 64, 96, 128}) {
    const std::string norm = fmt::format("LayerNorm(x, f32[{0}]{{...}}, f32[{0}]{{...}}, axis=-1, epsilon=1e-5)", n);
    for (const int64_t rows : {1, 7}) expect_fast_agrees({rows, n}, norm, 2e-6);
    // About half of these rows have a mean that is too large for a guess.
    expect_fast_agrees({10, n}, norm, 2e-6, 1, 1);
    expect_fast_agrees({5, n}, norm, 2e-6, 1, 1e5);
    expect_fast_agrees_on(with_non_numbers({9, n}), norm, 2e-6);
  }
}

TEST(FastNorm, SplitsManyRowsAndLongOnes) {
  for (const Ints& extents : {Ints{700, 101}, Ints{2, 20011}, Ints{131, 4003}}) {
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
    expect_fast_agrees({2, 77, 9}, "NORM(x, axes=[1], centred=1, epsilon=1e-12)", 2e-6, spread, offset);
  }
}

TEST(FastNorm, KeepsWhatIsNoNumberToItsOwnRowOrColumn) {
  for (const char* norm : {"axes=[1], centred=1", "axes=[2], centred=1", "axes=[1]", "axes=[2]"}) {
    expect_fast_agrees_on(with_non_numbers({3, 9, 37}), fmt::format("NORM(x, {}, epsilon=1e-5)", norm), 2e-6);
  }
}

TEST(FastNorm, TakesChannelsFirstOrLastInAnyGroups) {
  for (const int64_t channels : {3, 12, 45}) {
    const std::string weights = fmt::format("f32[{0}]{{...}}, f32[{0}]{{...}}, epsilon=1e-5", channels);
    expect_fast_agrees({2, 33, 35, channels}, fmt::format("INSTANCE_NORM(x, {})", weights), 2e-6, 1, 3);
    for (const int64_t groups : {int64_t{1}, int64_t{3}, channels}) {
      const std::string norm = fmt::format("GroupNorm(x, {}, groups={}", weights, groups);
      expect_fast_agrees({2, 5, 7, channels}, norm + ", channel_axis=3)", 2e-6);
      expect_fast_agrees({2, channels, 5, 7}, norm + ", channel_axis=1)", 2e-6);
      expect_fast_agrees({1, channels, 67}, norm + ", channel_axis=1)", 2e-6);
    }
  }
}

TEST(FastNorm, TakesAnyAxes) {
  for (const char* axes : {"[0]", "[1]", "[0,2]", "[1,3]", "[0,1]", "[0,1,3]", "[0,1,2,3]"}) {
    for (const char* shape : {"[11]", "[3,1,1]", "[4,1,1,1]"}) {
      const auto norm = fmt::format("NORM(x, f32{}{{...}}, axes={}, centred=1, epsilon=1e-3)", shape, axes);
      expect_fast_agrees({4, 3, 5, 11}, norm, 2e-6);
    }
  }
}

TEST(FastProducts, FullyConnectedHandlesEveryTailAndCrossesItsBlocks) {
  const auto check = [](int64_t rows, int64_t units, int64_t depth) {
    const auto layer = fmt::format("FULLY_CONNECTED(x, f32[{0},{1}]{{...}}, f32[{0}]{{...}})", units, depth);
    expect_fast_agrees({rows, depth}, layer, 5e-5);
  };
  for (int64_t rows = 1; rows <= 23; ++rows) check(rows, 3 * rows + 1, 24 - rows);
  check(403, 35, 9);
  check(203, 19, 331);
  check(7, 261, 259);
}

TEST(FastProducts, BatchMatMulBroadcastsAndTakesAdjoints) {
  expect_fast_agrees({2, 1, 7, 5}, "BATCH_MATMUL(x, f32[3,5,19]{...})", 1e-5);
  expect_fast_agrees({2, 5, 7}, "BATCH_MATMUL(x, f32[33,5]{...}, adjoint_lhs=1, adjoint_rhs=1)", 1e-5);
  expect_fast_agrees({3, 37, 6}, "BATCH_MATMUL(x, x, adjoint_rhs=1)", 1e-5);
}

TEST(FastProducts, AttentionTakesMasksOfAnyShape) {
  expect_fast_agrees({2, 131, 5}, "FUSED_ATTENTION(x, x, x, adjoint_rhs=1, beta=0.5)", 1e-5);
  expect_fast_agrees({2, 6, 7, 5}, "FUSED_ATTENTION(x, f32[2,2,5,19]{...}, f32[2,2,19,3]{...}, beta=1.0)", 1e-5);
  for (const char* mask : {"[]", "[19]", "[7,1]", "[2,1,7,19]", "[3,1,19]"}) {
    const auto text =
        fmt::format("FUSED_ATTENTION(x, f32[2,3,5,19]{{...}}, f32[2,3,19,37]{{...}}, f32{}{{...}}, beta=1.0)", mask);
    expect_fast_agrees({2, 3, 7, 5}, text, 1e-5);
  }
}

TEST(FastWindows, CommonOnesTakeWholeLines) {
  for (const auto& [taps, stride] : {std::pair{3, 1}, {3, 2}, {5, 1}, {5, 2}, {7, 1}}) {
    for (const auto& [width, padding] : {std::pair{1, 0}, {2, 0}, {14, 0}, {17, 0}, {22, 1}}) {
      expect_fast_agrees_on(
          with_non_numbers({1, 8, width, 51}),
          fmt::format("DEPTHWISE_CONV_2D(x, f32[1,{0},{0},51]{{...}}, f32[51]{{...}}, depth_multiplier=1, "
                      "stride_h={1}, stride_w={1}, padding={2}, fused_activation_function=3)",
                      taps, stride, padding),
          1e-5);
    }
  }
}

TEST(FastWindows, ExpansionsGoBandByBand) {
  for (const char* window :
       {"stride_h=1, stride_w=1, inner_activation=3", "stride_h=2, stride_w=2, padding=1",
        "stride_h=4, stride_w=1, fused_activation_function=1", "stride_h=1, stride_w=2, dilation_h_factor=7"}) {
    expect_fast_agrees_on(with_non_numbers({2, 13, 150, 2}),
                          fmt::format("FUSED_DEPTHWISE(x, f32[1,3,3,83]{{...}}, f32[83]{{...}}, f32[83,1,1,2]{{...}}, "
                                      "f32[83]{{...}}, depth_multiplier=1, {})",
                                      window),
                          1e-5);
  }
}

TEST(FastWindows, PadStrideDilateAndActivate) {
  for (const char* window : {"stride_h=1, stride_w=1, fused_activation_function=1", "stride_h=2, stride_w=1",
                             "stride_h=1, stride_w=3, padding=1, fused_activation_function=3"}) {
    for (const int64_t channels : {1, 3, 45}) {
      const Tensor x = with_non_numbers({2, 9, 7, channels});
      expect_fast_agrees_on(x, fmt::format("MAX_POOL_2D(x, filter_height=3, filter_width=2, {})", window), 0);
      for (const char* dilation : {"", ", dilation_h_factor=3, dilation_w_factor=2"}) {
        expect_fast_agrees_on(
            x, fmt::format("CONV_2D(x, f32[17,3,2,{}]{{...}}, f32[17]{{...}}, {}{})", channels, window, dilation),
            5e-5);
        expect_fast_agrees_on(
            x,
            fmt::format("DEPTHWISE_CONV_2D(x, f32[1,2,3,{0}]{{...}}, f32[{0}]{{...}}, depth_multiplier=1, {1}{2})",
                        channels, window, dilation),
            1e-5);
      }
    }
  }
  expect_fast_agrees({1, 4, 4, 2}, "CONV_2D(x, f32[3,1,1,2]{...}, stride_h=1, stride_w=1, fused_activation_function=4)",
                     1e-6);
}

}  // namespace
}  // namespace circlet
