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

/// Each operand but the first is a constant, and each tensor has the type of its text.
void expect_same_integers(Op op, const std::vector<std::string>& types, const Attributes& attributes = {}) {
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
    const Tensor codes = random_codes(type.dtype, type.shape.extents(), static_cast<int>(node.inputs.size()));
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
