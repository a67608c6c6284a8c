// The fast kernels on quantized tensors beside the reference ones, which tests/interop holds to LiteRT's.
#include <gtest/gtest.h>

#include "interpreter/fast/kernels.h"
#include "interpreter/interpreter.h"
#include "interpreter/quantization.h"
#include "ir/text/parser.h"
#include "ir/types/packing.h"
#include "ir/verify.h"
#include "tests/support/close.h"
#include "tests/support/programs.h"

namespace circlet {
namespace {

Tensor random_codes(DType dtype, const Ints& extents, int seed) {
  const float step = std::ldexp(4.0F, -static_cast<int>(bit_width(dtype)));
  return quantize(random_tensor(DType::F32, extents, seed), {{step}, {dtype == DType::U8 ? 128 : 0}}, dtype);
}

using Codes = std::function<Tensor(DType dtype, const Ints& extents, int operand)>;

/// Each operand but the first is a constant, and each tensor has the type of its text.
void expect_same_integers(Op op, const std::vector<std::string>& types, const Attributes& attributes = {},
                          const Codes& codes_for = random_codes) {
  SCOPED_TRACE(fmt::format("{} on {}", op, types[0]));
  Model model;
  Graph& graph = model.graphs.emplace_back();
  Node node{op, {}, attributes};
  Tensors inputs;
  const auto type_of = [](const std::string& text) {
    return parse_model("input x: " + text + "\n output x").main().inputs()[0]->type;
  };
  for (const std::string& text : std::span(types).first(types.size() - 1)) {
    const Type type = type_of(text);
    const Tensor codes = codes_for(type.dtype, type.shape.extents(), static_cast<int>(node.inputs.size()));
    const bool is_input = node.inputs.empty() || op == Op::BatchMatMul;
    node.inputs.push_back(is_input ? graph.add_input("x", type) : graph.add_value({.type = type, .constant = codes}));
    if (is_input) inputs.push_back(codes);
  }
  graph.add_output("y", graph.add_node(node, {{.type = type_of(types.back())}})->output());
  fast::ThreadPool one(1);
  EXPECT_TRUE(fast::prepare_quantized(graph.node(0), one)) << "it has no fast kernel";
  const Tensor expected = Interpreter(model, {Mode::Reference}).run(inputs)[0];
  fast::for_each_instruction_set([&](std::string_view name) {
    for (const int threads : {1, 2})
      EXPECT_TRUE(identical(Interpreter(model, {Mode::Fast, threads}).run(inputs)[0], expected)) << name;
  });
}

TEST(FastIntegers, ProductsAreExact) {
  const Attributes window{attr::stride_h(1), attr::stride_w(2), attr::activation(Activation::Relu)};
  expect_same_integers(Op::FullyConnected, {"i8[23,67]<0.1,-3>", "i8[45,67]<0.01,0>", "i8[23,45]<0.9,7>"});
  expect_same_integers(Op::FullyConnected, {"u8[1,64]<0.1,120>", "u8[33,64]<0.01,131>", "u8[1,33]<0.9,99>"});
  expect_same_integers(Op::FullyConnected, {"i16[7,131]<0.001,0>", "i8[9,131]<0.01,0>", "i16[7,9]<0.02,0>"});
  expect_same_integers(Op::Conv2D, {"i8[2,7,9,3]<0.1,-20>", "i8[35,3,3,3]<0.01,0>", "i8[2,7,5,35]<0.5,-90>"}, window);
  expect_same_integers(Op::Conv2D, {"u8[1,5,6,16]<0.1,9>", "u8[8,3,2,16]<0.01,125>", "u8[1,5,3,8]<2,4>"}, window);
  expect_same_integers(Op::BatchMatMul, {"i8[3,13,21]<0.1,4>", "i8[3,21,37]<0.1,-9>", "i8[3,13,37]<4,0>"});
}

/// The same code everywhere in each operand.
Codes all(const Ints& codes) {
  return [=](DType dtype, const Ints& extents, int operand) { return Tensor::filled(dtype, extents, codes[operand]); };
}

TEST(FastIntegers, WinogradIsExactUpToTheLargestSums) {
  const Attributes same{attr::stride_h(1), attr::stride_w(1)}, valid = same.with(attr::padding(Padding::Valid));
  expect_same_integers(Op::Conv2D, {"i8[1,21,22,66]<0.1,-20>", "i8[80,3,3,66]<0.01,0>", "i8[1,21,22,80]<1.7,5>"}, same);
  expect_same_integers(Op::Conv2D, {"u8[2,22,23,64]<0.1,9>", "u8[64,3,3,64]<0.01,125>", "u8[2,20,21,64]<3,140>"},
                       valid);
  // With weights of 114, a sum is just below 2^25. One more, and the method must decline.
  for (const int64_t weight : {114, -114, 115}) {
    expect_same_integers(Op::Conv2D, {"i8[1,20,20,128]<0.1,-128>", "i8[64,3,3,128]<0.01,0>", "i8[1,20,20,64]<300,0>"},
                         same, all({127, weight}));
  }
}

/// Rescaling takes a shortcut through float32, which must give way at each tie.
TEST(FastIntegers, RescalingIsExactForEverySum) {
  // 65,536 sums in a row, from 256 * x0 + x1.
  const Codes counting = [](DType dtype, const Ints& extents, int operand) {
    const Ints weights{127, 127, 2, 1};
    Ints codes;
    for (int64_t i = 0; i < product(extents); ++i)
      codes.push_back(operand == 1 ? weights[i % 4] : (i % 4 == 3 ? i / 4 % 256 : i / 1024) - 128);
    return Tensor::of(extents, codes).converted(dtype);
  };
  for (const char* result : {"<256,0>", "<3,-128>", "<211.7,9>", "<97.3,-128>", "<0.7,0>"}) {
    expect_same_integers(Op::Conv2D,
                         {"i8[1,256,256,4]<1,0>", "i8[16,1,1,4]<1,0>", fmt::format("i8[1,256,256,16]{}", result)},
                         {attr::stride_h(1), attr::stride_w(1)}, counting);
    expect_same_integers(Op::FullyConnected,
                         {"i8[65536,4]<1,0>", "i8[16,4]<1,0>", fmt::format("i8[65536,16]{}", result)}, {}, counting);
  }
}

TEST(FastIntegers, AdditionIsExactForEveryPairOfBytes) {
  const Codes every = [](DType dtype, const Ints& extents, int) {
    return Tensor::of(extents, iota(-128, 128)).converted(dtype);
  };
  for (const Op op : {Op::Add, Op::Sub}) {
    for (const char* result : {"<0.05,7>", "<0.06,-128>", "<0.0301,0>", "<0.0011,20>", "<0.0001,0>", "<1.7,127>"})
      expect_same_integers(op, {"i8[256,1]<0.03,-128>", "i8[256]<0.011,127>", fmt::format("i8[256,256]{}", result)}, {},
                           every);
  }
}

TEST(FastIntegers, WindowsAreExact) {
  for (const int64_t stride : {1, 2}) {
    const Attributes window{attr::stride_h(stride), attr::stride_w(stride), attr::activation(Activation::Relu6)};
    const Attributes depthwise = window.with(attr::depth_multiplier(1)),
                     pool = window.with(attr::filter_height(3)).with(attr::filter_width(2));
    const std::string result = fmt::format("[2,{},{},84]", 6 / stride, 10 / stride);
    expect_same_integers(Op::DepthwiseConv2D,
                         {"i8[2,6,10,84]<0.1,-20>", "i8[1,3,3,84]<0.001,0>", "i8" + result + "<0.03,-90>"}, depthwise);
    expect_same_integers(Op::DepthwiseConv2D,
                         {"u8[2,6,10,84]<0.1,90>", "u8[1,2,4,84]<0.001,131>", "u8" + result + "<0.03,9>"}, depthwise);
    expect_same_integers(Op::MaxPool2D, {"i8[2,6,10,84]<0.1,-20>", "i8" + result + "<0.1,-20>"}, pool);
    expect_same_integers(Op::MaxPool2D, {"u8[2,6,10,84]<0.1,120>", "u8" + result + "<0.1,120>"}, pool);
  }
}

TEST(FastIntegers, ArithmeticIsExact) {
  for (const Op op : {Op::Add, Op::Sub, Op::Mul}) {
    expect_same_integers(op, {"i8[5,67]<0.03,-3>", "i8[67]<0.011,40>", "i8[5,67]<0.05,7>"});
    expect_same_integers(op, {"u8[3,50]<0.03,100>", "u8[3,1]<0.011,140>", "u8[3,50]<0.05,127>"});
    expect_same_integers(op, {"i16[131]<0.0001,0>", "i16[131]<0.00003,0>", "i16[131]<0.0002,0>"});
  }
}

TEST(FastIntegers, PadsHoldTheZeroPoint) {
  const Model model = parse_model("input x: i8[1,4]<0.5,-1> \n y = PAD(x, i32[2,2]{1,0,0,0}) \n output y");
  for (const Mode mode : {Mode::Fast, Mode::Reference})
    EXPECT_EQ(Interpreter(model, {mode}).run({parse_tensor("i8[1,4]{1,2,3,-128}")})[0].to_ints(),
              (Ints{-1, -1, -1, -1, 1, 2, 3, -128}));
}

TEST(FastIntegers, WeightsInBlocksAgreeWithTheirRealValues) {
  for (const DType dtype : {DType::Q4_0, DType::Q8_0}) {
    Model model = parse_model("input x: f32[2,96] \n y = FULLY_CONNECTED(x, f32[37,96]{...}, _) \n output y");
    const Tensor scales = random_tensor(DType::F32, {37, 3}, 5), x = random_tensor(DType::F32, {2, 96}, 6);
    const Quantization blocks{{scales.as<float>().begin(), scales.as<float>().end()}, {0}, 1, ggml_block_size};
    const Value weights{.type = {dtype, {37, 96}, shared(blocks)}, .constant = random_codes(dtype, {37, 96}, 7)};
    model.main().set_input(model.main().nodes()[0], 1, model.main().add_value(weights));
    const Tensor expected = Interpreter(model, {Mode::Reference64}).run({x})[0].converted(DType::F32);
    fast::for_each_instruction_set(
        [&](std::string_view name) { EXPECT_TRUE(is_close(Interpreter(model).run({x})[0], expected, 1e-5)) << name; });
  }
}

TEST(Packing, GgmlBlocksHaveTheirPublishedLayout) {
  const Tensor codes = Tensor::of({32}, concatenated(iota(-8, 8), Ints(16, 7))).converted(DType::Q4_0);
  const Quantization block{{0.5}, {0}, 0, ggml_block_size};
  const Tensor bytes = pack(codes, &block);
  EXPECT_EQ(bytes.to_ints(), concatenated({0x00, 0x38}, iota(0xf0, 0x100)));
  EXPECT_TRUE(identical(unpack(DType::Q4_0, {32}, bytes.bytes()), codes));
  EXPECT_EQ(pack(Tensor::of({3}, Ints{1, -1, -8}).converted(DType::I4), nullptr).to_ints(), (Ints{0xf1, 0x08}));
}

TEST(QuantizationRules, TheVerifierHoldsThem) {
  const auto error = [](const std::string& node) {
    return error_of([&] { verify(parse_model("input x: i8[2,2]<0.5,0> \n y = " + node + " \n output y")); });
  };
  EXPECT_NE(error("RESHAPE(x, [4]): i8[4]<0.25,0>").find("only copies integers"), std::string::npos);
  EXPECT_NE(error("FULLY_CONNECTED(x, i8[1,2]<0.5,0>{1,2}, i32[1]<0.5,0>{1}): i8[2,1]<1,0>")
                .find("its bias has the scale 0.5"),
            std::string::npos);
  EXPECT_EQ(error("FULLY_CONNECTED(x, i8[1,2]<0.5,0>{1,2}, i32[1]<0.25,0>{1}): i8[2,1]<1,0>"), "no error");
}

TEST(Loops, TheirLimitIsCountedAndNotTimed) {
  const std::string model = "tests/released/12b0939/while_loop/model.circle",
                    data = "tests/released/12b0939/while_loop";
  EXPECT_EQ(run_program("value-test", {model, "--data", data}).status, 0);
  EXPECT_NE(
      run_program("value-test", {model, "--data", data, "--max_loop_work=1"}).err.find("--max_loop_work allows more"),
      std::string::npos);
}

}  // namespace
}  // namespace circlet
