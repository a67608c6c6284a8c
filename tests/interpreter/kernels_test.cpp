// Runs the cases of kernels.txt in every mode.
#include <gtest/gtest.h>

#include <fstream>
#include <numeric>
#include <set>
#include <sstream>

#include "interpreter/evaluate.h"
#include "interpreter/interpreter.h"
#include "interpreter/quantization.h"
#include "ir/analysis/cost.h"
#include "ir/build/op_builders.h"
#include "ir/text/parser.h"
#include "ir/text/printer.h"
#include "target/target_file.h"
#include "tests/passes/checks.h"
#include "tests/support/close.h"
#include "tests/support/programs.h"

namespace circlet {
namespace {

struct KernelCase {
  std::string call;
  std::vector<Tensor> results;
  std::string error;
};

std::vector<KernelCase> read_kernel_cases() {
  std::ifstream file("tests/interpreter/kernels.txt");
  std::vector<KernelCase> cases;
  for (std::string line, more; std::getline(file, line);) {
    if (line.empty() || line.starts_with("//")) continue;
    if (line.find("->") == line.npos && std::getline(file, more)) line += more;
    KernelCase& added = cases.emplace_back(line.substr(0, line.find("->")));
    std::istringstream outcome(line.substr(line.find("->") + 3));
    for (std::string part; std::getline(outcome, part, ';');) {
      if (part.starts_with("error: ")) {
        added.error = part.substr(part.find(' ') + 1);
      } else {
        added.results.push_back(parse_tensor(part));
      }
    }
  }
  return cases;
}

void check_kernel_case(const KernelCase& each, Mode mode) {
  std::string names = "y0", outputs = "output y0\n";
  for (size_t i = 1; i < each.results.size(); ++i) {
    names += fmt::format(", y{}", i);
    outputs += fmt::format("output y{}\n", i);
  }
  try {
    const Model model = parse_model(fmt::format("{} = {}\n{}", names, each.call, outputs));
    const std::vector<Tensor> results = Interpreter(model, {mode}).run({});
    ASSERT_EQ(each.error, "");
    for (size_t i = 0; i < results.size(); ++i) {
      const bool widened = mode == Mode::Reference64 && each.results[i].dtype() == DType::F32;
      EXPECT_EQ(results[i].dtype(), widened ? DType::F64 : each.results[i].dtype());
      EXPECT_TRUE(is_close(results[i], each.results[i], 1e-6));
    }
  } catch (const Error& error) {
    const std::string message = error.what();
    EXPECT_TRUE(!each.error.empty() && message.starts_with("node \"y0\"") && message.find(each.error) != message.npos)
        << message;
  }
}

TEST(Kernels, GiveTheExpectedValuesInEveryMode) {
  for (const KernelCase& each : read_kernel_cases()) {
    SCOPED_TRACE(each.call);
    for (const Mode mode : {Mode::Reference, Mode::Reference64, Mode::Fast}) check_kernel_case(each, mode);
  }
}

TEST(Kernels, EveryOperatorHasACase) {
  std::set<std::string> tested{"IF", "WHILE", "OPAQUE", "RANDOM_STANDARD_NORMAL",
                               "RANDOM_UNIFORM"};  // In interpreter_test.cpp.
  for (const KernelCase& each : read_kernel_cases()) tested.insert(each.call.substr(0, each.call.find('(')));
  for (const OpInfo& row : all_ops()) EXPECT_TRUE(tested.contains(std::string(row.name))) << row.name;
}

/// The node of each case that has one result.
std::vector<Model> single_nodes() {
  std::vector<Model> models;
  for (const KernelCase& each : read_kernel_cases()) {
    if (each.results.size() == 1) models.push_back(parse_model(fmt::format("y = {}\noutput y", each.call)));
  }
  return models;
}

/// The same with its data as an input.
Model with_data_as_input(const Model& single) {
  Model model = single.clone();
  const Node* node = model.main().nodes()[0];
  const size_t operand = input_operand(node->op);
  model.main().set_input(node, operand, model.main().add_input("x", node->inputs[operand]->type));
  return model;
}

bool has_float_weights(const Node& node) { return weights_spec(node.op) && !node.is_quantized(); }

// These hold a new row of ops.def to what other code concludes from it.
TEST(Signatures, OperandsThatAreNoDataHoldIntegersOrBooleans) {
  for (const Model& model : single_nodes()) {
    const Node& node = *model.main().nodes()[0];
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (is_data_operand(node.op, i)) continue;
      const DType dtype = node.inputs[i]->type.dtype;
      EXPECT_TRUE(role_of(node.op, i) == OperandRole::Condition ? dtype == DType::Bool : is_integer(dtype))
          << to_text(model);
    }
  }
}

TEST(Signatures, TheCostModelCountsTheProductsOfOnes) {
  for (const Model& model : single_nodes()) {
    const Node& node = *model.main().nodes()[0];
    if (!has_float_weights(node)) continue;
    std::vector<Tensor> operands;
    for (size_t i = 0; i < std::min(node.inputs.size(), bias_operand(node.op)); ++i) {
      const Constant& given = *node.inputs[i]->constant;
      operands.push_back(is_data_operand(node.op, i) ? Tensor::filled(DType::F32, given.extents(), 1) : given.load());
    }
    const std::vector<double> sums = evaluate(node.op, operands, node.attributes)[0].to_doubles();
    const double products = std::accumulate(sums.begin(), sums.end(), 0.0);
    const auto counted =
        static_cast<double>(multiply_add_loops(node.view(), node.output()->type.shape).elements().value());
    const bool is_padded = node.attributes.find(attr::stride_h.name) && node.attributes[attr::padding] == Padding::Same;
    EXPECT_TRUE(is_padded ? products <= counted : products == counted) << counted << " for " << to_text(model);
  }
}

TEST(Signatures, WhatFoldsIntoWeightsKeepsTheValues) {
  std::set<Op> folded;
  for (const Model& single : single_nodes()) {
    if (!has_float_weights(*single.main().nodes()[0])) continue;
    Model before = with_data_as_input(single);
    Graph& graph = before.main();
    const Node* node = graph.nodes()[0];
    Builder builder(graph, nullptr);
    const auto by_channel = [&](Expr x, uint32_t seed) {
      const int64_t channels = x.dim(-1).value();
      const auto parameter = [&] { return builder.constant(random_tensor(DType::F32, {channels}, ++seed)); };
      const Expr scaled = x * parameter();
      return gather(scaled + parameter(), builder.ints(move_axis(0, -1, channels)), -1);
    };
    graph.set_input(node, input_operand(node->op), by_channel(builder(graph.inputs()[0]), 0).value());
    graph.set_outputs({{"y", by_channel(builder(node->output()), 2).value()}});
    Model after = before.clone();
    optimize(after, {.O1 = true});
    EXPECT_TRUE(same_values(before, after)) << to_text(before);
    if (count_of(after, Op::Mul) < 2) folded.insert(node->op);
  }
  EXPECT_EQ(folded.size(), ops_with(OperandRole::Weights).size());
}

TEST(Signatures, EachTargetHasOrDecomposesEachOperator) {
  for (const Model& single : single_nodes()) {
    const Op op = single.main().nodes()[0]->op;
    if (has(op, Trait::Internal) || !info(op).operands.find(OperandRole::Data)) continue;
    for (const char* target : {"one", "onert", "litert"}) {
      Model model = with_data_as_input(single);
      const std::string error = error_of([&] { optimize(model, {.target = load_target(target)}); });
      EXPECT_EQ(error.find("does not take this operator"), error.npos) << to_text(single) << error;
    }
  }
}

TEST(Kernels, TransposeCrossesItsTiles) {
  for (const DType dtype : {DType::I32, DType::I64}) {
    const Tensor x = Tensor::of({2, 67, 263}, iota(0, 2 * 67 * 263)).converted(dtype);
    const Ints result = evaluate(Op::Transpose, std::vector{x, parse_tensor("[2,0,1]")}, {})[0].to_ints();
    for (int64_t i = 0; i < std::ssize(result); ++i) ASSERT_EQ(result[i], i % 134 * 263 + i / 134);
  }
}

TEST(Kernels, QuantizationMayRunAlongAnAxis) {
  const Quantization quantization{{0.5, 2}, {1, -1}, 1};
  const Tensor stored = parse_tensor("i8[2,2,2]{1,2,3,4,5,6,7,8}"),
               real = parse_tensor("f32[2,2,2]{0,0.5,8,10,2,2.5,16,18}");
  EXPECT_TRUE(identical(dequantize(stored, quantization, DType::F32), real));
  EXPECT_TRUE(identical(quantize(real, quantization, DType::I8), stored));
  EXPECT_THROW(dequantize(parse_tensor("i8[1,3]{1,2,3}"), quantization, DType::F32), Error);
}

}  // namespace
}  // namespace circlet
