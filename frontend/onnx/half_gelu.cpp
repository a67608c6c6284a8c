// GELU(x) = x * (1 + gate(x)) / 2, where the gate is erf(x / sqrt(2)) or tanh(sqrt(2 / pi) * (x + 0.044715 x^3)).
#include <cmath>
#include <numbers>

#include "frontend/onnx/floats.h"
#include "ir/analysis/constants.h"

namespace circlet::from_onnx {
namespace {

constexpr double gelu_slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi, gelu_cubic = 0.044715;
/// No spelling of GELU has a longer path to or from its gate.
constexpr int longest_gelu_path = 6;

/// The constant of GELU that rounds to `stored` in 16 bits, or else `stored`.
double unrounded(double stored) {
  for (const double exact :
       {std::numbers::sqrt2, std::numbers::sqrt2 / 2, gelu_slope, gelu_cubic, gelu_slope * gelu_cubic}) {
    for (const DType half : {DType::F16, DType::BF16}) {
      if (Tensor::filled(half, {}, exact).to_doubles()[0] == stored) return exact;
    }
  }
  return stored;
}

/// Evaluates scalar arithmetic on one variable with unrounded constants, and notes where it read those.
struct ScalarEvaluator {
  const Value* variable;
  double at;
  std::vector<Use> constants = {};

  /// NaN if `value` depends on anything else, or if a step towards it has another reader.
  double operator()(const Value* value, int depth = longest_gelu_path) {  // NOLINT(misc-no-recursion)
    if (value == variable) return at;
    if (const std::optional<double> stored = constant_scalar(*value)) return unrounded(*stored);
    const Node* node = value->producer;
    if (!node || depth == 0 || node->inputs.size() != 2 || !has(node->op, Trait::Elementwise) ||
        !value->has_one_use()) {
      return NAN;
    }
    for (const size_t operand : {0, 1}) {
      if (constant_scalar(*node->inputs[operand])) constants.push_back({node, operand});
    }
    const double a = (*this)(node->inputs[0], depth - 1), b = (*this)(node->inputs[1], depth - 1);
    switch (node->op) {
      case Op::Add: return a + b;
      case Op::Mul: return a * b;
      case Op::Div: return a / b;
      case Op::Pow: return std::isnan(a + b) ? NAN : std::pow(a, b);
      default: return NAN;
    }
  }
};

/// The tensors that a multiple of 1 + gate is multiplied by, and the factors of those.
std::vector<const Value*> gated_by(const Value* gate) {
  std::vector<const Value*> factors;
  const Value* product = gate;
  for (int step = 0; step < longest_gelu_path && product->has_one_use(); ++step) {
    const auto [node, operand] = product->uses[0];
    if (node->op != Op::Mul && (!factors.empty() || (node->op != Op::Add && node->op != Op::Div))) break;
    if (const Value* other = node->inputs[1 - operand]; !constant_scalar(*other)) {
      if (node->op != Op::Mul || (factors.empty() && ScalarEvaluator{gate, -1}(product) != 0)) break;
      factors.push_back(other);
      const Node* inner = other->producer;
      if (inner && (inner->op == Op::Mul || inner->op == Op::Div))
        factors = concatenated(std::move(factors), inner->inputs);
    }
    product = node->output();
  }
  return factors;
}

/// Where the argument of `gate` reads constants, if it is GELU's gate of x.
std::vector<Use> gate_constants(const Node& gate, const Value* x) {
  std::vector<Use> constants;
  for (const double at : {-0.5, 1.0, 3.0}) {
    const double right = gate.op == Op::Erf ? at / std::numbers::sqrt2 : gelu_slope * (at + gelu_cubic * at * at * at);
    ScalarEvaluator evaluator{x, at};
    if (!(std::abs(evaluator(gate.inputs[0]) / right - 1) < 1e-6)) return {};
    constants = std::move(evaluator.constants);
  }
  return constants;
}

}  // namespace

void restore_gelu_constants(Graph& graph) {
  for (const Node* gate : graph.nodes()) {
    if ((gate->op != Op::Erf && gate->op != Op::Tanh) || gate->output()->type.dtype != DType::F32) continue;
    for (const Value* x : gated_by(gate->output())) {
      for (const auto& [node, operand] : gate_constants(*gate, x)) {
        const Value& stored = *node->inputs[operand];
        const double number = constant_scalar(stored).value_or(0), exact = unrounded(number);
        if (exact == number) continue;
        const Tensor restored = Tensor::filled(DType::F32, stored.type.shape.extents(), exact);
        graph.set_input(node, operand, graph.add_constant(stored.name + "#exact", restored));
      }
    }
  }
}

}  // namespace circlet::from_onnx
