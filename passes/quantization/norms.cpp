// A source quantizes a normalization's input and its result. What lies between them after lowering needs no
// calibration: a normalized element is below the root of the number of elements, and 16 bits hold that range finely.
#include <cmath>
#include <ranges>

#include "interpreter/quantization.h"
#include "ir/build/op_builders.h"
#include "ir/build/quantized.h"
#include "ir/ops/normalization.h"
#include "passes/quantization/quantization.h"

namespace circlet {
namespace {

double magnitude_of(Expr constant) {
  double largest = 0;
  for (const double x : constant.tensor().to_doubles()) largest = std::max(largest, std::abs(x));
  return largest;
}

Type words_within(double bound) { return {DType::I16, {}, shared(quantization_covering(-bound, bound, DType::I16))}; }

Expr as_words(Expr constant) {
  const Type type = words_within(magnitude_of(constant));
  return constant.builder().constant(quantize(constant.tensor(), *type.quantization, type.dtype), type.quantization);
}

/// The nodes from a normalization to `result`, if they only move it, scale it and shift it. Otherwise none.
std::vector<const Node*> steps_from_norm(const Value* result) {
  constexpr size_t max_steps = 8;
  std::vector<const Node*> steps;
  for (; steps.size() < max_steps && result->producer && result->has_one_use(); result = steps[0]->inputs[0]) {
    const Node& node = **steps.insert(steps.begin(), result->producer);
    if (!is_unfused(node) ||
        !std::ranges::all_of(node.inputs | std::views::drop(1), [](const Value* x) { return x && x->constant; }))
      return {};
    if (node.op == Op::InstanceNorm || node.op == Op::RmsNorm) return steps;
    if (node.op != Op::Reshape && node.op != Op::Transpose && node.op != Op::Mul && node.op != Op::Add) return {};
  }
  return {};
}

Expr rewrite_norm(const Match& m, const Type& type) {
  const std::vector<const Node*> steps = steps_from_norm(m.root().output());
  Expr x = steps.empty() ? Expr() : quantized_source(m.builder()(steps[0]->inputs[0]));
  if (!x || x.type().quantization->is_per_axis()) return {};
  double bound = std::sqrt(gathered(x.shape(), normalization_of(steps[0]->view()).axes).elements().value());
  x = quantized(x, with_width_of(DType::I16, x.type()));
  for (const Node* step : steps) {
    std::vector<Expr> operands = m.inputs(*step);
    operands[0] = x;
    const bool moves = has(step->op, Trait::MovesData);
    for (size_t i = 1; !moves && i < operands.size(); ++i) {
      bound = i == 1 && step->op != Op::Add ? bound * magnitude_of(operands[i]) : bound + magnitude_of(operands[i]);
      operands[i] = as_words(operands[i]);
    }
    x = add_quantized(step->op, operands, step->attributes, moves ? x.type() : words_within(bound));
  }
  return quantized(x, type);
}

}  // namespace

Rule quantize_norm() { return quantizing_rule("quantize_norm", m_any(), rewrite_norm); }

}  // namespace circlet
