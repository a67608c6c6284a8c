#include "passes/layout/region.h"

#include "interpreter/evaluate.h"
#include "ir/build/op_builders.h"
#include "passes/layout/permutations.h"

namespace circlet {
Region::Region(const Value* seed, const Ints& perm, size_t node_limit) : node_limit_(node_limit) {
  reach(seed, perm);
  for (size_t next = 0; next < reached_.size(); ++next) {  // NOLINT(modernize-loop-convert): the list grows.
    const auto [value, layout] = reached_[next];
    if (value->producer) visit(value->producer, result_side, layout);
    for (const Use& use : value->uses) visit(use.node, use.operand, layout);
  }
}

void Region::reach(const Value* value, const Ints& perm) {
  // Where nothing would move, the layout says nothing to the nodes beyond.
  if (value->constant || !moves_data(perm, value->type.shape) || !is_reached_.insert(value).second) return;
  reached_.emplace_back(value, perm);
}

void Region::visit(const Node* node, LayoutSide side, const Ints& perm) {
  if (member_index_.contains(node) || is_unfused_transpose(*node) || node->id >= node_limit_) return;
  std::optional<Move> move = move_for(*node, side, perm);
  if (!move) return blockers_.push_back(node);
  for (size_t i = 0; i < node->inputs.size(); ++i) {
    if (node->inputs[i]) reach(node->inputs[i], own_permutation(move->operands[i], node->inputs[i]->type.shape.rank()));
  }
  for (const Value* output : node->outputs) reach(output, move->result);
  member_index_[node] = members_.size();
  members_.push_back({node, std::move(*move)});
}

void Region::apply(Graph& graph, const std::vector<bool>& moves) const {
  Builder builder(graph, evaluate);
  builder.growth_budget().waive();
  for (size_t index = 0; index < members_.size(); ++index) {
    const auto& [node, move] = members_[index];
    if (!moves[index]) continue;
    builder.set_scope(node->output()->name, node->origins);
    std::vector<Expr> operands;
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      const Expr operand = builder(node->inputs[i]);
      operands.push_back(move.operands[i].empty() ? operand : in_layout(operand, move.operands[i]));
    }
    const std::vector<Expr> results = move.build(operands);
    for (size_t i = 0; i < results.size(); ++i) {
      graph.rename(results[i].value(), node->outputs[i]->name);
      graph.replace(node->outputs[i], transpose(results[i], inverse(move.result)).value());
    }
    graph.erase_if_unused(node);
  }
}

}  // namespace circlet
