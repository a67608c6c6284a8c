#include "tests/passes/checks.h"

#include <algorithm>
#include <cmath>
#include <sstream>

#include "interpreter/evaluate.h"
#include "interpreter/interpreter.h"
#include "ir/metadata/channels_last.h"
#include "ir/text/parser.h"

namespace circlet {
namespace {

/// Folded constants are rounded to float32, and nothing else is.
constexpr double folding_tolerance = 1e-5;

std::vector<Tensor> seeded_inputs(const Graph& graph, double spread) {
  std::vector<Tensor> inputs;
  for (const Value* input : graph.inputs()) {
    Ints extents;
    for (const Dim& size : input->type.shape) extents.push_back(size.is_static() ? size.value() : 3);
    Tensor tensor = random_tensor(input->type.dtype, extents, 1000 + inputs.size());
    if (is_float(tensor.dtype()))
      tensor = evaluate(Op::Mul, std::array{tensor, Tensor::filled(tensor.dtype(), {}, spread)}, {})[0];
    inputs.push_back(tensor);
  }
  return inputs;
}

testing::AssertionResult same_elements(const Tensor& expected, const Tensor& actual) {
  if (expected.type() != actual.type()) {
    return testing::AssertionFailure() << to_string(expected.type()) << " became " << to_string(actual.type());
  }
  const std::vector<double> a = expected.to_doubles(), b = actual.to_doubles();
  double largest = 0;
  for (const double x : a) largest = std::isfinite(x) ? std::max(largest, std::abs(x)) : largest;
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
    if (is_float(expected.dtype()) && std::abs(a[i] - b[i]) <= folding_tolerance * largest) continue;
    return testing::AssertionFailure() << "element " << i << " was " << a[i] << " and became " << b[i];
  }
  return testing::AssertionSuccess();
}

}  // namespace

driver::OptOptions opt_options_from(const std::string& flags) {
  driver::OptOptions options;
  const driver::OptionTable table = option_table(options);
  std::istringstream words(flags);
  for (std::string word; words >> word;) {
    const driver::Option& option = find_option(table, word.substr(2));
    if (!option.is_switch()) words >> word;
    option.set(option.is_switch() ? "true" : word);
  }
  return options;
}

testing::AssertionResult same_values(const Model& before, const Model& rewritten) {
  Model after = rewritten.clone();
  restore_source_layout(after);
  for (const double spread : {1.0, 1e-3}) {
    const std::vector<Tensor> inputs = seeded_inputs(before.main(), spread);
    const std::vector<Tensor> expected = Interpreter(before, {Mode::Reference64}).run(inputs);
    const std::vector<Tensor> actual = Interpreter(after, {Mode::Reference64}).run(inputs);
    for (size_t i = 0; i < expected.size(); ++i) {
      testing::AssertionResult result = same_elements(expected[i], actual.at(i));
      if (!result) return result << " in output " << i << ", with inputs of spread " << spread;
    }
  }
  return testing::AssertionSuccess();
}

int64_t count_of(const Model& model, Op op) { return std::ranges::count(model.main().nodes(), op, &Node::op); }

}  // namespace circlet
