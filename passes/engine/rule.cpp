#include "passes/engine/rule.h"

#include <algorithm>
#include <deque>
#include <set>

#include "interpreter/evaluate.h"
#include "ir/verify.h"

namespace circlet {
namespace {

/// Keeps a long chain that collapses into one node linear.
constexpr size_t most_origins = 32;

/// By operator, the rules whose pattern can end in it.
using RuleIndex = std::vector<std::vector<const Rule*>>;

/// `erased` starts with the matched node, whose origin goes last: errors name a node by its last origin.
Origins merged_origins(std::vector<const Node*> erased) {
  std::ranges::sort(erased.begin() + 1, erased.end(), std::greater(), &Node::id);
  Origins origins;
  for (const Node* node : erased) {
    for (auto name = node->origins.rbegin(); name != node->origins.rend() && origins.size() < most_origins; ++name) {
      if (std::ranges::count(origins, *name) == 0) origins.push_back(*name);
    }
  }
  std::ranges::reverse(origins);
  return origins;
}

class Rewriter {
 public:
  Rewriter(Graph& graph, const RuleIndex& index, Journal& journal)
      : graph_(graph), builder_(graph, evaluate), index_(index), journal_(journal) {}

  bool run() {
    for (const Node* node : graph_.nodes()) {
      if (mark_queued(node)) queue_.push_back(node);
    }
    bool changed = false;
    while (!queue_.empty()) {
      const Node* node = queue_.front();
      queue_.pop_front();
      queued_[node->id] = false;
      if (node->erased || node->outputs.empty()) continue;
      changed |= in_context([&] { return describe(*node); }, [&] { return visit(*node); });
    }
    return changed;
  }

 private:
  bool visit(const Node& node) {
    return std::ranges::any_of(index_[static_cast<size_t>(node.op)], [&](const Rule* rule) {
      return Match::find(rule->pattern, node, builder_, [&](const Match& match) { return attempt(*rule, match); });
    });
  }

  bool attempt(const Rule& rule, const Match& match) {
    const Node& root = match.root();
    const size_t first_node = graph_.node_count(), first_value = graph_.value_count();
    builder_.set_scope(root.output()->name, {});
    Rewrite rewrite;
    try {
      rewrite = rule.rewrite(match);
    } catch (const Unsupported&) {
      rewrite = {};
    }
    const bool applies = !rewrite.results.empty() && rewrite.results[0].value() != root.output();
    if (applies) splice(rule, root, rewrite.results, first_node, first_value);
    for (size_t id = graph_.node_count(); id-- > first_node;) {
      const Node* added = &graph_.node(id);
      if (added->erased) continue;
      if (std::ranges::none_of(added->outputs, &Value::is_used)) {
        graph_.erase(added);
      } else if (mark_queued(added)) {
        queue_.push_front(added);
      }
    }
    if (!rewrite.note.empty() && (applies || declined_.insert(rewrite.note).second)) {
      journal_.push_back({applies ? Note::Topic::Norm : Note::Topic::Declined, root.origins, rewrite.note});
    }
    return applies;
  }

  void splice(const Rule& rule, const Node& root, const std::vector<Expr>& results, size_t first_node,
              size_t first_value) {
    for (size_t i = 0; i < root.outputs.size(); ++i) {
      const Value *old = root.outputs[i], *fresh = results.at(i).value();
      require(compatible(old->type, fresh->type) && same_quantization(old->type, fresh->type),
              "internal error: rule {} turns {} into {}", rule.name, old->type, fresh->type);
      if (fresh->id >= first_value && is_derived_name(fresh->name)) graph_.rename(fresh, old->name);
      for (const Use& use : old->uses) {
        if (mark_queued(use.node)) queue_.push_back(use.node);
      }
      graph_.replace(old, fresh);
    }
    // What the rule built but did not use would keep the matched nodes alive.
    for (size_t id = graph_.node_count(); id-- > first_node;) {
      const Node& added = graph_.node(id);
      if (std::ranges::none_of(added.outputs, &Value::is_used)) graph_.erase(&added);
    }
    if (!root.is_pure()) graph_.erase(&root);
    const Origins origins = root.is_pure() ? merged_origins(graph_.erase_if_unused(&root)) : root.origins;
    for (size_t id = first_node; id < graph_.node_count(); ++id) graph_.set_origins(&graph_.node(id), origins);
  }

  /// Returns whether it was not in the queue yet.
  bool mark_queued(const Node* node) {
    queued_.resize(graph_.node_count());
    if (queued_[node->id]) return false;
    return queued_[node->id] = true;
  }

  Graph& graph_;
  Builder builder_;
  const RuleIndex& index_;
  Journal& journal_;
  std::deque<const Node*> queue_;
  std::vector<bool> queued_;
  std::set<std::string> declined_;
};

}  // namespace

Pass rewriting(std::string name, Rules rules) {
  const auto owned = std::make_shared<const Rules>(std::move(rules));
  RuleIndex index(all_ops().size());
  for (const Rule& rule : *owned) {
    const std::vector<Op> ops = rule.pattern.ops();
    for (const OpInfo& row : all_ops()) {
      const bool fits = ops.empty() ? Node{.op = row.op}.is_pure() : std::ranges::count(ops, row.op) > 0;
      if (fits) index[static_cast<size_t>(row.op)].push_back(&rule);
    }
  }
  return {std::move(name),
          [owned, index](Graph& graph, Journal& journal) { return Rewriter(graph, index, journal).run(); }};
}

}  // namespace circlet
