#include "ir/analysis/ranges.h"
#include "passes/legalize/operands.h"
#include "passes/legalize/workarounds.h"

namespace circlet {
namespace {

Rewrite widen_condition(const Match& m) {
  return reapplied(m, {reshape(m.input(0), m.input(0).shape().widened(m.result().rank())), m.input(1), m.input(2)});
}

Rewrite put_full_operand_first(const Match& m) {
  Expr first = m.input(0), second = m.input(1);
  const Shape& shape = m.result().shape();
  // A constant is stored in its broadcast form, which saves an operator but must not be large.
  constexpr int64_t max_stored_size = 1 << 16;
  const bool is_small = shape.is_static() && shape.elements().value() <= max_stored_size;
  if (!is_broadcast(second.shape(), shape) || (is_small ? second : first).is_constant()) std::swap(first, second);
  if (is_broadcast(first.shape(), shape)) {
    const bool only_gains_axes = first.shape().widened(shape.rank()) == shape;
    first = only_gains_axes ? reshape(first, shape) : broadcast_to(first, shape, m.inputs());
  }
  return reapplied(m, {first, second});
}

/// The largest k elements are the first k of all in order.
Rewrite sort_and_slice(const Match& m) {
  if (m.root().op != Op::TopK) return {};
  Builder& builder = m.builder();
  const Expr x = m.input(0);
  const int64_t last = x.rank() - 1;
  const Expr begin = builder.ints(Ints(x.rank(), 0)), steps = builder.ints(Ints(x.rank(), 1));
  const Expr end = reshape(m.input(1), {1}) * steps;
  std::vector<Expr> results = reapplied(m, {x, builder.scalar(static_cast<double>(x.dim(last).value()), DType::I32)});
  for (size_t i = 0; i < results.size(); ++i) {
    const Node head{Op::StridedSlice,
                    {results[i].value(), begin.value(), end.value(), steps.value()},
                    {attr::end_mask((int64_t{1} << last) - 1)}};
    results[i] = builder.add_declared(head, {m.root().outputs[i]->type})[0];
  }
  return results;
}

Rewrite compute_in_float32(const Match& m) {
  if (m.result().dtype() != DType::F16) return {};
  std::vector<Expr> results = on_converted(m, m.root(), [](Expr x) { return cast(x, DType::F32); });
  for (Expr& result : results) result = cast(result, DType::F16);
  return results;
}

/// Whole numbers look up their codes. Those that may not fit wrap first, as the CAST would make them.
Rewrite cast_by_lookup(const Match& m) {
  const Type& type = m.result().type();
  Expr x = m.input(0);
  if (is_float(x.dtype()) || x.type().quantization || byte_width(type.dtype) > 2) return {};
  Interval range = range_of(*x.value()).value_or(Interval());
  if (!whole_numbers_of(type.dtype).holds(range)) range = whole_numbers_of(type.dtype), x = cast(x, type.dtype);
  const Ints codes = iota(static_cast<int64_t>(range.low), static_cast<int64_t>(range.high) + 1);
  const Tensor table = Tensor::of({std::ssize(codes)}, codes).converted(type.dtype);
  x = cast(x, DType::I32);
  return gather(m.builder().constant(table, type.quantization), range.low == 0 ? x : x - range.low, 0);
}

}  // namespace

Rewrite apply_parameters_apart(const Match& m) {
  const Expr x = m.input(0);
  if (m.root().is_quantized()) return {};
  if (m.root().op == Op::Prelu) return relu(x) + minimum(x, 0) * m.input(1);
  std::vector<Expr> operands = m.inputs(), parameters(3);
  for (size_t i = 1; i < operands.size(); ++i) {
    parameters[i] = reshape(operands[i], parameter_shape(m.root().view(), i));
    operands[i] = m.builder().filled(operands[i].shape().extents(), i == 1 ? 1 : 0, x.dtype());
  }
  const Attributes& attributes = m.root().attributes;
  const Attributes linear = is_unfused(m.root()) ? attributes : attributes.with(attr::activation(Activation::None));
  const Expr unit = reapplied(m, operands, linear)[0];
  return activate(affine(unit, parameters[1], parameters[2]), attributes[attr::activation]);
}

std::vector<Workaround> one_workarounds() {
  return {
      {"no_condition_of_rank_1", widen_condition},     {"logical_keeps_first_shape", put_full_operand_first},
      {"constant_dimensions", sort_and_slice},         {"no_float16_constants", compute_in_float32},
      {"constant_parameters", apply_parameters_apart}, {"no_cast_to_quantized", cast_by_lookup},
  };
}

bool cast_float16_outputs(Graph& graph, PassContext& /*context*/) {
  Builder builder(graph, nullptr);
  std::vector<Output> outputs = graph.outputs();
  bool changed = false;
  for (auto& [name, value] : outputs) {
    if (!value->constant || value->type.dtype != DType::F16) continue;
    builder.set_scope(name, {name});
    value = cast(builder.constant(value->constant->load().converted(DType::F32)), DType::F16).value();
    changed = true;
  }
  graph.set_outputs(std::move(outputs));
  return changed;
}

bool give_if_an_argument(Model& model, PassContext& /*context*/) {
  bool changed = false;
  for (Graph& graph : model.graphs) {
    for (const Node* node : graph.nodes()) {
      if (!constraint_named("if_has_an_argument").forbids(*node)) continue;
      const Value* condition = node->inputs[0];
      for (const int64_t branch : {node->attributes[attr::then_graph], node->attributes[attr::else_graph]}) {
        if (model.graphs[branch].inputs().empty()) model.graphs[branch].add_input(condition->name, condition->type);
      }
      std::vector<Value> results;
      for (const Value* old : node->outputs) results.push_back({.name = old->name, .type = old->type});
      const Node* call = graph.add_node({Op::If, {condition, condition}, node->attributes, node->origins}, results);
      for (size_t i = 0; i < results.size(); ++i) graph.replace(node->outputs[i], call->outputs[i]);
      graph.erase(node);
      changed = true;
    }
  }
  return changed;
}

}  // namespace circlet
