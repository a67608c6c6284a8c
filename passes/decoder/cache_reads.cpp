// Exporters transpose a cache, repeat its heads and scale it before they multiply by it. What such a chain does is
// found by running it on the numbers of the elements, so any spelling of it is understood.

#include <algorithm>

#include "interpreter/evaluate.h"
#include "ir/analysis/constants.h"
#include "ir/build/op_builders.h"
#include "passes/decoder/decoder.h"

namespace circlet {
namespace {

/// The right-hand side of a product, as a cache [1, heads, rows, size] and its new rows.
struct CacheRead {
  const Node* appending;
  double factor;
  /// Whether the product sums over the size, as for keys, and not over the rows, as for values.
  bool is_key;
};

bool is_cache_with_new_rows(const Node& node) {
  const Value& cache = *node.inputs[0];
  return node.op == Op::Concatenation && node.inputs.size() == 2 && !cache.producer && !cache.constant &&
         cache.type.shape.rank() == 4 && cache.type.shape[0] == 1 && resolve_axis(node.attributes[attr::axis], 4) == 2;
}

/// What each element of `value` is of the result of `appending`. `steps` lead from that to `value`.
Tensor element_numbers(const Node& appending, const std::vector<const Node*>& steps) {
  const Ints extents = appending.output()->type.shape.extents();
  Tensor numbers = Tensor::of(extents, iota(0, product(extents))).converted(DType::I32);
  for (const Node* step : steps) {
    std::vector<Tensor> operands{numbers};
    for (const Value* operand : std::span(step->inputs).subspan(1)) operands.push_back(operand->constant->load());
    if (step->op == Op::Mul || step->op == Op::Div) operands[1] = Tensor::filled(DType::I32, operands[1].extents(), 1);
    numbers = evaluate(step->op, operands, step->attributes)[0];
  }
  return numbers;
}

/// Whether `numbers` holds each head of a cache of the extents `whole` equally often in a row.
bool repeats_heads(const Tensor& numbers, const Ints& whole, bool is_transposed) {
  const int64_t rows = whole[2], size = whole[3], sharers = numbers.size() / product(whole);
  const auto [lines, length] = is_transposed ? std::pair(size, rows) : std::pair(rows, size);
  const auto [line_step, step] = is_transposed ? std::pair(int64_t{1}, size) : std::pair(size, int64_t{1});
  bool fits = sharers > 0 && numbers.size() == sharers * product(whole) && numbers.extents().back() == length &&
              numbers.extents()[numbers.rank() - 2] == lines;
  const int32_t* number = numbers.as<int32_t>().data();
  for (int64_t line = 0; fits && line < numbers.size() / length; ++line) {
    const int64_t first = line / lines / sharers * rows * size + line % lines * line_step;
    for (int64_t i = 0; i < length; ++i) fits &= *number++ == first + i * step;
  }
  return fits;
}

std::optional<CacheRead> cache_read_by(const Node& product) {
  std::vector<const Node*> steps;
  double factor = 1;
  const Node* node = product.inputs[1]->producer;
  for (; node && !is_cache_with_new_rows(*node); node = node->inputs[0]->producer) {
    const bool scales = (node->op == Op::Mul || node->op == Op::Div) && uniform_value(*node->inputs[1]);
    const auto is_constant = [](const Value* operand) { return operand && operand->constant; };
    if (!is_unfused(*node) || node->outputs.size() != 1 || !(scales || has(node->op, Trait::MovesData)) ||
        node->op == Op::Concatenation || node->op == Op::Pack ||
        !std::ranges::all_of(std::span(node->inputs).subspan(1), is_constant))
      return std::nullopt;
    if (scales) factor *= node->op == Op::Mul ? *uniform_value(*node->inputs[1]) : 1 / *uniform_value(*node->inputs[1]);
    steps.insert(steps.begin(), node);
  }
  if (!node) return std::nullopt;

  const Tensor numbers = element_numbers(*node, steps);
  const Ints whole = node->output()->type.shape.extents();
  for (const bool is_transposed : {false, true}) {
    if (repeats_heads(numbers, whole, is_transposed))
      return CacheRead{node, factor, is_transposed != product.attributes[attr::adjoint_rhs]};
  }
  return std::nullopt;
}

/// The heads of the left-hand side that share one of the cache become rows of one matrix.
Expr split_product(const Node& product, const CacheRead& read, Builder& builder) {
  const Expr cache = builder(read.appending->inputs[0]), fresh = builder(read.appending->inputs[1]);
  Expr lhs = builder(product.inputs[0]);
  if (product.attributes[attr::adjoint_lhs])
    lhs = transpose(lhs, move_axis(lhs.rank() - 1, lhs.rank() - 2, lhs.rank()));
  if (read.factor != 1) lhs = lhs * read.factor;
  lhs = reshape(lhs, {1, cache.dim(1), lhs.shape().elements() / cache.dim(1) / lhs.dim(-1), lhs.dim(-1)});
  const int64_t cached = cache.dim(2).value();
  const Expr result = read.is_key ? concat({matmul(lhs, cache, false, true), matmul(lhs, fresh, false, true)}, 3)
                                  : matmul(slice(lhs, 3, 0, cached), cache) + matmul(slice(lhs, 3, cached, {}), fresh);
  return reshape(result, product.output()->type.shape);
}

bool has_equal_batches(const Node& product) {
  const auto batch = [](const Shape& shape) { return shape.part(0, shape.rank() - 2).elements(); };
  return std::ranges::all_of(
      product.inputs, [&](const Value* x) { return batch(x->type.shape) == batch(product.output()->type.shape); });
}

}  // namespace

void read_caches_in_place(Graph& step) {
  Builder builder(step, evaluate);
  for (const Node* node : step.nodes()) {
    if (node->op != Op::BatchMatMul || node->is_quantized() || !has_equal_batches(*node)) continue;
    const std::optional<CacheRead> read = cache_read_by(*node);
    if (!read) continue;
    builder.set_scope(node->output()->name, node->origins);
    const Value* result = split_product(*node, *read, builder).value();
    step.rename(result, node->output()->name);
    step.replace(node->output(), result);
  }
  step.eliminate_dead_code();
}

}  // namespace circlet
