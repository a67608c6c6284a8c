#include "ir/analysis/ranges.h"

#include <gtest/gtest.h>

#include <random>

#include "interpreter/interpreter.h"
#include "ir/build/op_builders.h"
#include "ir/text/parser.h"
#include "ir/text/printer.h"

namespace circlet {
namespace {

using Arithmetic = RangeAnalysis::Arithmetic;

std::pair<double, double> range_of_y(const std::string& nodes, Arithmetic arithmetic) {
  const Model model = parse_model("input x: i32[n]\n input f: f32[n]\n input b: bool[n]\n" + nodes + "\n output y");
  const auto [low, high] = RangeAnalysis(arithmetic)(*model.main().outputs()[0].value);
  return {low, high};
}

TEST(RangeAnalysis, OnlyIdealArithmeticTrustsThatNothingOverflowsOrRounds) {
  const std::string sum = "a = MAXIMUM(x, 0)\n y = ADD(a, 1)", fraction = "a = RELU(f)\n y = MINIMUM(a, 2.0)";
  EXPECT_EQ(range_of_y(sum, Arithmetic::Exact), std::pair(-0x1p31, 0x1p31 - 1));
  EXPECT_EQ(range_of_y(sum, Arithmetic::Ideal), std::pair(1.0, 0x1p31 - 1));
  EXPECT_EQ(range_of_y(fraction, Arithmetic::Exact).second, INFINITY);
  EXPECT_EQ(range_of_y(fraction, Arithmetic::Ideal), std::pair(0.0, 2.0));
  EXPECT_EQ(range_of_y("a = CAST(b)\n y = MUL(a, -3.0)", Arithmetic::Exact), std::pair(-3.0, 0.0));
}

TEST(RangeAnalysis, BoundsEveryValueOfRandomIntegerGraphs) {
  constexpr std::array ops{Op::Add, Op::Sub, Op::Mul, Op::Div, Op::FloorDiv, Op::FloorMod, Op::Minimum, Op::Maximum};
  int64_t checked = 0;
  for (uint32_t seed = 0; seed < 500; ++seed) {
    std::mt19937 dice(seed);
    Model model;
    Graph& graph = model.graphs.emplace_back();
    Builder builder(graph, nullptr);
    std::vector<Expr> values{cast(builder(graph.add_input("x", {DType::I8, Ints{256}})), DType::I32)};
    const auto operand = [&] {
      return dice() % 3 > 0 ? values[dice() % values.size()]
                            : builder.scalar(static_cast<int>(dice() % 15) - 7, DType::I32);
    };
    for (int step = 0; step < 4; ++step) {
      const Expr a = values.back(), b = operand(), c = apply(ops[dice() % ops.size()], a, b);
      const std::array choices{c, abs(c), -c, select(a < b, c, a), cast(cast(c, DType::U8), DType::I32)};
      graph.add_output("y", values.emplace_back(choices[dice() % choices.size()]).value());
    }
    std::vector<Tensor> results;
    const Tensor all_bytes = Tensor::of({256}, iota(-128, 128)).converted(DType::I8);
    if (try_input([&] { results = Interpreter(model, {Mode::Reference}).run({all_bytes}); }))
      continue;  // It divides by 0.
    for (size_t i = 0; i < results.size(); ++i, ++checked) {
      const auto [low, high] = std::ranges::minmax(results[i].to_doubles());
      EXPECT_TRUE(range_of(*graph.outputs()[i].value)->holds({low, high})) << i << " of\n" << to_text(model);
    }
  }
  EXPECT_GT(checked, 400);
}

}  // namespace
}  // namespace circlet
