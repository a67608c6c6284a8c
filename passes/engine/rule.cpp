#include "passes/engine/rule.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <deque>
#include <set>

#include "interpreter/evaluate.h"
#include "ir/verify.h"

namespace circlet {
namespace {

/// Keeps a long chain that collapses into one node linear.
constexpr size_t max_origins = 32;

/// By operator, the rules whose pattern can end in it.
using RuleIndex = std::vector<std::vector<const Rule*>>;

/// `erased` starts with the matched node, whose origin goes last: errors name a node by its last origin.
Origins merged_origins(std::vector<const Node*> erased) {
  std::ranges::sort(erased.begin() + 1, erased.end(), std::greater(), &Node::id);
  Origins origins;
  for (const Node* node : erased) {
    for (auto name = node->origins.rbegin(); name != node->origins.rend() && origins.size() < max_origins; ++name) {
      if (std::ranges::count(origins, *name) == 0) origins.push_back(*name);
    }
  }
  std::ranges::reverse(origins);
  return origins;
}

/// Stops rules that keep rewriting each other's results. The nodes that a pass finds are of generation 0, and those
/// of a rewrite are one generation after the oldest node that it erased. Real rewrites seldom get far.
class GenerationLimit {
 public:
  explicit GenerationLimit(size_t nodes) : late_rewrites_left_(4'000 + 4 * static_cast<int64_t>(nodes)) {}

  /// The rewrite added the nodes from `first_node` up to `node_count`.
  void record(const Rule& rule, const std::vector<const Node*>& erased, size_t first_node, size_t node_count) {
    constexpr int first_late_generation = 32;
    generations_.resize(first_node);
    int oldest = erased.empty() ? 0 : std::numeric_limits<int>::max();
    for (const Node* node : erased) oldest = node->id < first_node ? std::min(oldest, generations_[node->id]) : oldest;
    generations_.resize(node_count, oldest + 1);
    if (oldest < first_late_generation) return;
    late_rules_.insert(rule.name);
    require<InternalError>(--late_rewrites_left_ > 0, "rewriting does not converge under the rules {}",
                           fmt::join(late_rules_, ", "));
  }

 private:
  /// By node id.
  std::vector<int> generations_;
  int64_t late_rewrites_left_;
  std::set<std::string> late_rules_;
};

/// All graphs of the model, unless `graph` is a trial copy.
std::span<const Graph> graphs_beside(const Graph& graph, const PassContext& context) {
  if (!context.model) return {};
  const std::span<const Graph> graphs = context.model->graphs;
  const bool is_inside = !std::less()(&graph, graphs.data()) && !std::less()(&graphs.back(), &graph);
  return is_inside ? graphs : std::span<const Graph>();
}

class Rewriter {
 public:
  Rewriter(Graph& graph, const RuleIndex& index, PassContext& context)
      : graph_(graph),
        builder_(graph, evaluate, graphs_beside(graph, context)),
        index_(index),
        context_(context),
        limit_(graph.node_count()) {}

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
    for (const Rule* rule : applied_) context_.applied_rules.insert("rule " + rule->name);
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
    const Graph::Checkpoint before = graph_.checkpoint();
    builder_.set_scope(root.output()->name, {});
    Rewrite rewrite;
    try {
      rewrite = rule.rewrite(match);
    } catch (const Unsupported& reason) {
      rewrite = decline(fmt::format("{}: {}", rule.name, reason.what()));
    }
    const bool applies = !rewrite.results.empty() && rewrite.results[0].value() != root.output();
    const bool is_repeatable = applies && rewrite.remark && rewrite.remark->kind != Remark::Kind::Notice;
    if (rewrite.remark && (is_repeatable || declined_.insert(rewrite.remark->text).second)) {
      context_.remarks.push_back({rewrite.remark->kind, root.origins, rewrite.remark->text});
    }
    if (applies) {
      replace_results(rule, root, rewrite.results, before);
      applied_.insert(&rule);
      finish_rewrite(rule, root, before);
    } else {
      graph_.roll_back(before);
    }
    return applies;
  }

  void replace_results(const Rule& rule, const Node& root, const std::vector<Expr>& results,
                       const Graph::Checkpoint& before) {
    for (size_t i = 0; i < root.outputs.size(); ++i) {
      const Value *old = root.outputs[i], *fresh = results.at(i).value();
      require<InternalError>(compatible(old->type, fresh->type) && same_quantization(old->type, fresh->type),
                             "rule {} turns {} into {}", rule.name, old->type, fresh->type);
      if (fresh->id >= before.value_count && is_derived_name(fresh->name)) graph_.rename(fresh, old->name);
      for (const Use& use : old->uses) {
        if (mark_queued(use.node)) queue_.push_back(use.node);
      }
      graph_.replace(old, fresh);
    }
  }

  /// Erases and frees what died, and queues what is new.
  void finish_rewrite(const Rule& rule, const Node& root, const Graph::Checkpoint& before) {
    // What the rule built but did not use would keep the matched nodes alive.
    for (size_t id = graph_.node_count(); id-- > before.node_count;) {
      const Node& added = graph_.node(id);
      if (std::ranges::none_of(added.outputs, &Value::is_used)) graph_.erase(&added);
    }
    if (!root.is_pure()) graph_.erase(&root);
    const std::vector<const Node*> erased = root.is_pure() ? graph_.erase_if_unused(&root) : std::vector{&root};
    const Origins origins = root.is_pure() ? merged_origins(erased) : root.origins;
    for (size_t id = graph_.node_count(); id-- > before.node_count;) {
      const Node* added = &graph_.node(id);
      graph_.set_origins(added, origins);
      if (!added->erased && mark_queued(added)) queue_.push_front(added);
    }
    for (const Node* node : erased) {
      for (const Value* input : node->inputs) graph_.release_if_unused(input);
    }
    graph_.release_unused_constants(before.value_count);
    limit_.record(rule, erased, before.node_count, graph_.node_count());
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
  PassContext& context_;
  GenerationLimit limit_;
  std::deque<const Node*> queue_;
  std::vector<bool> queued_;
  std::set<const Rule*> applied_;
  std::set<std::string> declined_;
};

}  // namespace

GraphPass pattern_pass(Rules rules) {
  const auto owned = std::make_shared<const Rules>(std::move(rules));
  RuleIndex index(all_ops().size());
  for (const Rule& rule : *owned) {
    const std::vector<Op> ops = rule.pattern.ops();
    for (const OpInfo& row : all_ops()) {
      const bool fits = ops.empty() ? Node{.op = row.op}.is_pure() : std::ranges::count(ops, row.op) > 0;
      if (fits) index[static_cast<size_t>(row.op)].push_back(&rule);
    }
  }
  return [owned, index](Graph& graph, PassContext& context) { return Rewriter(graph, index, context).run(); };
}

Rules all_of(std::initializer_list<Rules> families) {
  Rules rules;
  for (const Rules& family : families) rules = concatenated(std::move(rules), family);
  return rules;
}

}  // namespace circlet
