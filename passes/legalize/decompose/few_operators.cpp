// Decompositions for a tool that knows no logic, no comparison and only the common ways to move elements, as ONE's fake
// quantization does. They also keep to what ONE's interpreter runs on plain integers: CAST, ADD, SUB, MUL and GATHER.
#include <algorithm>

#include "passes/legalize/operands.h"
#include "passes/legalize/patterns.h"

namespace circlet {
namespace {

Expr as_bit(Expr truth) { return cast(truth, DType::I32); }
Expr as_truth(Expr number) { return cast(number, DType::Bool); }

/// Whether it follows from a comparison of real numbers. That has no other form, so rewriting its readers gains
/// nothing.
bool compares_reals(const Value& truth) {
  constexpr size_t max_visited = 64;
  std::vector<const Value*> found{&truth};
  for (size_t i = 0; i < std::min(found.size(), max_visited); ++i) {
    const Node* node = found[i]->producer;
    if (!node || node->op == Op::Cast || found[i]->type.dtype != DType::Bool) continue;
    for (const Value* operand : node->inputs) {
      if (operand && (is_float(operand->type.dtype) || operand->type.quantization)) return true;
      if (operand) found.push_back(operand);
    }
  }
  return false;
}

Rewrite logic_by_arithmetic(const Match& m) {
  if (compares_reals(*m.root().output())) return {};
  const Expr a = as_bit(m.input(0));
  if (m.root().op == Op::LogicalNot) return as_truth(1 - a);
  return as_truth(apply(m.root().op == Op::LogicalAnd ? Op::Mul : Op::Add, a, as_bit(m.input(1))));
}

/// A difference may wrap, but it is 0 only for equal integers.
Rewrite compare_by_difference(const Match& m) {
  using enum Op;
  const Op op = m.root().op;
  const DType dtype = m.input(0).dtype();
  if (m.root().is_quantized() || is_float(dtype)) return {};
  const DType wide = dtype == DType::I64 ? dtype : DType::I32;
  Expr a = cast(m.input(0), wide), b = cast(m.input(1), wide);
  if (op == Greater || op == LessEqual) std::swap(a, b);
  const Expr differs = as_truth((op == Equal || op == NotEqual ? b : maximum(a, b)) - a);
  return op == NotEqual || op == Less || op == Greater ? differs : as_truth(1 - as_bit(differs));
}

bool holds_indices(DType dtype) { return dtype == DType::I32 || dtype == DType::I64; }

/// Whether all its elements are positions along an axis of that length.
bool only_indexes(const Value& indices, int64_t length) {
  std::vector<const Value*> copies{&indices};
  for (size_t i = 0; i < copies.size(); ++i) {
    if (copies[i]->output_count > 0) return false;
    for (const auto& [node, operand] : copies[i]->uses) {
      const bool converts = node->op == Op::Cast && holds_indices(node->output()->type.dtype);
      if (converts || (node->op == Op::Reshape && operand == 0)) {
        copies.push_back(node->output());
      } else if (node->op != Op::Gather || operand != 1 ||
                 node->inputs[0]->type.shape[node->attributes[attr::axis]] != length) {
        return false;
      }
    }
  }
  return true;
}

/// Both choices are joined along the axes over which the condition varies, and a GATHER takes one or the other.
Rewrite select_by_lookup(const Match& m) {
  if (compares_reals(*m.input(0).value())) return {};
  Builder& builder = m.builder();
  const Shape& shape = m.result().shape();
  const int64_t rank = shape.rank();
  const Shape varies = m.input(0).shape().widened(rank);
  const auto is_single = [](Expr x) { return x.shape().elements() == 1; };
  if (is_single(m.input(1)) && is_single(m.input(2))) {
    const Expr choices = concat({reshape(m.input(2), {1}), reshape(m.input(1), {1})}, 0);
    return gather(choices, reshape(as_bit(m.input(0)), varies), 0);
  }
  if (m.root().op == Op::Select && m.input(0).rank() != rank) return {};
  int64_t first = 0, end = rank;
  while (first < end && varies[first] == 1) ++first;
  while (first < end && varies[end - 1] == 1) --end;
  const Shape outer = shape.part(0, first), middle = shape.part(first, end), inner = shape.part(end, rank);

  std::vector<Expr> choices, positions;
  int64_t count = 0;
  for (const Expr& choice : {m.input(2), m.input(1)}) {
    const Shape own = choice.shape().widened(rank).part(first, end);
    const int64_t length = own.elements().value();
    choices.push_back(reshape(broadcast_to(choice, concatenated(concatenated(outer, own), inner)),
                              {outer.elements(), length, inner.elements()}));
    positions.push_back(reshape(builder.ints(iota(count, count + length)), own));
    count += length;
  }
  const Expr bit = reshape(as_bit(m.input(0)), varies.part(first, end));
  const Expr chosen = broadcast_to(positions[0] + bit * (positions[1] - positions[0]), middle);
  return as_result(m, gather(concat(choices, 1), reshape(chosen, {middle.elements()}), 1));
}

Rewrite repeat_by_concat(const Match& m) {
  const Expr source = data_of(m);
  const Ints extents = m.result().shape().extents();
  if (product(extents) == 0) return {};
  Expr x = reshape(source.dtype() == DType::Bool ? as_bit(source) : source, source.shape().widened(m.result().rank()));
  for (int64_t axis = x.rank(); axis-- > 0;) {
    constexpr int64_t max_copies = 8;
    std::vector<Expr> parts;
    int64_t count = extents[axis] / x.dim(axis).value();
    for (; count > max_copies; count /= 2, x = concat({x, x}, axis)) parts.insert(parts.end(), count % 2, x);
    parts.insert(parts.end(), count, x);
    x = concat(parts, axis);
  }
  return cast(x, source.dtype());
}

}  // namespace

/// The guard for indices from -n up to n is a lookup in 0, ..., n - 1, 0, ..., n - 1.
Rule guard_by_lookup() {
  const Pattern x = m_any(), size = m_scalar();
  return {"guard_by_lookup", x + m_op(Op::Cast, {m_op(Op::Less, {x, m_splat(0)})}) * size,
          [=](const Match& m) -> Rewrite {
            constexpr double max_length = 1 << 20;
            const double length = m[size].scalar();
            if (!is_integer(m[x].dtype()) || m[x].shape() != m.result().shape() || length > max_length ||
                !only_indexes(*m.root().output(), static_cast<int64_t>(length)))
              return {};
            const Ints positions = iota(0, static_cast<int64_t>(length));
            return cast(gather(m.builder().ints(concatenated(positions, positions)), m[x] + length, 0), m[x].dtype());
          }};
}

Rules smooth_decompositions() {
  Rules rules;
  for (const char* name : {"cumsum_by_doubling", "elu_by_exp", "hard_swish_by_relu6", "pow_by_mul",
                           "relu_0_to_1_by_relu", "rope_by_halves", "square_by_mul"})
    rules.push_back(quantized_decomposition_named(name));
  return rules;
}

Rules lookup_decompositions() {
  using enum Op;
  Rules rules = all_of({
      {decomposition("logic_by_arithmetic", {LogicalAnd, LogicalOr, LogicalNot}, logic_by_arithmetic),
       decomposition("compare_by_difference", {Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual},
                     compare_by_difference),
       decomposition("select_by_lookup", {Select, SelectV2}, select_by_lookup),
       decomposition("repeat_by_concat", {BroadcastTo, Tile, Fill}, repeat_by_concat),
       decomposition("squeeze_by_reshape", {Squeeze, ExpandDims},
                     [](const Match& m) -> Rewrite { return as_result(m, m.input(0)); })},
      equivalent_ops(),
      movement_decompositions(),
  });
  // They also hold for quantized operands that have the scale of the result.
  for (Rule& rule : rules)
    rule.pattern = m_any_op(rule.pattern.ops()).where([](const Value& y) { return shares_scale(*y.producer); });
  return rules;
}

}  // namespace circlet
