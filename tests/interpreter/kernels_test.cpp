// Runs the cases of kernels.txt in every mode.
#include <gtest/gtest.h>

#include <fstream>
#include <set>
#include <sstream>

#include "interpreter/evaluate.h"
#include "interpreter/interpreter.h"
#include "interpreter/quantization.h"
#include "tests/support/close.h"
#include "tests/support/graph_text.h"

namespace circlet {
namespace {

struct KernelCase {
  std::string application;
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
    const Model model = parse_model(fmt::format("{} = {}\n{}", names, each.application, outputs));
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
    SCOPED_TRACE(each.application);
    for (const Mode mode : {Mode::Reference, Mode::Reference64, Mode::Fast}) check_kernel_case(each, mode);
  }
}

TEST(Kernels, EveryOperatorHasACase) {
  std::set<std::string> tested{"IF", "WHILE", "OPAQUE"};  // In interpreter_test.cpp.
  for (const KernelCase& each : read_kernel_cases())
    tested.insert(each.application.substr(0, each.application.find('(')));
  for (const OpInfo& row : all_ops()) EXPECT_TRUE(tested.contains(std::string(row.name))) << row.name;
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
