// LiteRT's arena planner lets a view share the memory of its input. It lets arithmetic overwrite an operand if that
// operand, and the first tensor that ever had the memory, each have one reader. It does not count the readers of the
// tensors between those two.
#include "passes/finalize/in_place.h"

#include <algorithm>
#include <numeric>

#include "ir/build/op_builders.h"

namespace circlet {
namespace {

bool is_view(const Node& node) {
  return node.op == Op::Reshape || node.op == Op::Squeeze || node.op == Op::ExpandDims || op_name(node) == "BITCAST";
}

/// How many leading operands it may overwrite.
size_t overwritable_operands(const Node& node) {
  if (node.op == Op::Add || node.op == Op::Sub || node.op == Op::Mul || node.op == Op::Div) return 2;
  return node.op == Op::Softmax || op_name(node) == info(Op::DynamicUpdateSlice).name ? 1 : 0;
}

/// Whether the result may take the memory of `operand`, as far as these two tensors tell.
bool may_share(const Value& operand, const Value& result) {
  return operand.producer && result.output_count == 0 &&
         may_equal(operand.type.shape.elements(), result.type.shape.elements());
}

/// The contents of a tensor and of all its views.
struct SharedContents {
  /// The position of the last node that reads one of those seen so far.
  size_t last_read = 0;
  /// Whether the planner sees that they have several readers.
  bool is_protected = false;
};

std::vector<Use> clobbered_operands(const Graph& graph) {
  const std::vector<const Node*> nodes = graph.nodes();
  std::vector<size_t> positions(graph.node_count()), owners(graph.value_count());
  for (size_t i = 0; i < nodes.size(); ++i) positions[nodes[i]->id] = i;
  std::iota(owners.begin(), owners.end(), 0);
  std::vector<SharedContents> contents(graph.value_count());
  std::vector<Use> clobbered;
  for (const Node* node : nodes) {
    bool is_in_place = false;
    for (size_t i = 0; i < std::min(overwritable_operands(*node), node->inputs.size()); ++i) {
      const Value& operand = *node->inputs[i];
      const SharedContents& old = contents[owners[operand.id]];
      const bool is_scalar = operand.type.shape.elements() == 1 && byte_width(operand.type.dtype) <= 4;
      if (is_scalar || !operand.has_one_use() || old.is_protected || !may_share(operand, *node->output())) continue;
      is_in_place = true;
      if (old.last_read > positions[node->id]) clobbered.push_back({node, i});
    }
    for (const Value* result : node->outputs) {
      if (is_view(*node) && may_share(*node->inputs[0], *result)) owners[result->id] = owners[node->inputs[0]->id];
      contents[result->id].is_protected = !is_in_place && !result->has_one_use();
      size_t& last_read = contents[owners[result->id]].last_read;
      for (const Use& use : result->uses) last_read = std::max(last_read, positions[use.node->id]);
    }
  }
  return clobbered;
}

/// A copy that LiteRT really makes. ONE's interpreter has no SLICE of integers, and LiteRT none of high rank.
Expr unshared(Expr x) {
  Builder& builder = x.builder();
  if (x.rank() == 0) return reshape(builder.add(Op::Concatenation, {reshape(x, {1})}), {});
  if (x.rank() > 4 || x.dtype() != DType::F32) return builder.add(Op::Concatenation, {x});
  return builder.add(Op::Slice, {x, builder.ints(Ints(x.rank(), 0)), builder.ints(Ints(x.rank(), -1))});
}

}  // namespace

bool copy_shared_operands(Graph& graph, PassContext& /*context*/) {
  const std::vector<Use> clobbered = clobbered_operands(graph);
  Builder builder(graph, nullptr);
  for (const auto& [node, operand] : clobbered) {
    builder.set_scope(node->inputs[operand]->name, node->origins);
    graph.set_input(node, operand, unshared(builder(node->inputs[operand])).value());
  }
  return !clobbered.empty();
}

}  // namespace circlet
