#include "passes/layout/layout.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "ir/analysis/constants.h"
#include "passes/layout/permutations.h"
#include "passes/layout/region.h"

namespace circlet {
namespace {

/// The two layouts that would cancel a TRANSPOSE: its readers' going back, and its producer's going ahead.
std::array<Transposition, 2> seeds_of(const Node& transpose) {
  const Transposition whole = as_transposition(transpose.output());
  return {Transposition{transpose.output(), inverse(whole.perm)}, whole};
}

/// What keeps the values around `seed` from following it into its layout.
std::string describe_blockers(const Transposition& seed, const Graph& graph) {
  constexpr size_t max_named = 3;
  const Region region(seed.source, seed.perm, graph.node_count());
  std::vector<std::string> names;
  const auto add = [&](std::string name) {
    if (names.size() < max_named && std::ranges::count(names, name) == 0) names.push_back(std::move(name));
  };
  for (const Node* blocker : region.blockers()) add(describe(*blocker));
  for (const auto& [value, layout] : region.reached()) {
    if (!value->producer) add(fmt::format("input {}", quote(value->name)));
    const auto output = std::ranges::find(graph.outputs(), value, &Output::value);
    if (output != graph.outputs().end()) add(fmt::format("output {}", quote(output->name)));
  }
  return names.empty() ? "another TRANSPOSE" : fmt::format("{}", fmt::join(names, ", "));
}

/// One sweep. A node moves at most once in it, so a sweep is linear for each layout that occurs.
bool move_regions(Graph& graph) {
  const size_t old_nodes = graph.node_count();
  std::set<std::pair<size_t, Ints>> tried;
  const auto mark_tried = [&](const Value* value, const Ints& perm) {
    return tried.emplace(value->id, effective_permutation(perm, value->type.shape)).second;
  };
  bool changed = false;
  for (size_t id = 0; id < graph.node_count(); ++id) {
    const Node& node = graph.node(id);
    for (const size_t side : {0, 1}) {
      if (node.erased || node.op != Op::Transpose) break;
      const auto [seed, perm] = seeds_of(node)[side];
      if (!mark_tried(seed, perm)) continue;
      const Region region(seed, perm, old_nodes);
      for (const auto& [value, layout] : region.reached()) mark_tried(value, layout);
      const Region::Choice choice = region.cheapest();
      if (choice.gain <= 0) continue;
      region.apply(graph, choice.moves);
      changed = true;
    }
  }
  return changed;
}

/// The number of nodes, and the bytes that the TRANSPOSEs among them write.
std::pair<size_t, double> layout_cost(const Graph& graph) {
  const std::vector<const Node*> nodes = graph.nodes();
  double bytes = 0;
  for (const Node* node : nodes)
    bytes += node->op == Op::Transpose ? static_cast<double>(nominal_bytes(node->output()->type)) : 0;
  return {nodes.size(), bytes};
}

}  // namespace

GraphPass layout_assignment() {
  // Cancelling the TRANSPOSEs can lead back to the graph before a sweep, which would then be repeated for ever.
  return [swept = std::map<const Graph*, std::set<std::pair<size_t, double>>>()](Graph& graph, PassContext&) mutable {
    return swept[&graph].insert(layout_cost(graph)).second && move_regions(graph);
  };
}

Rule merge_equal_transposes() {
  const Pattern x = m_any(), perm = m_constant();
  return {"merge_equal_transposes", m_transpose(x, perm), [=](const Match& m) -> Rewrite {
            const Ints effective = effective_permutation(m[perm].ints(), m[x].shape());
            for (const auto& [other, operand] : m[x].value()->uses) {
              if (other->id >= m.root().id || !is_unfused_transpose(*other)) continue;
              if (effective_permutation(*constant_ints(*other->inputs[1]), m[x].shape()) != effective) continue;
              return reshape(m.builder()(other->output()), m.result().shape());
            }
            return {};
          }};
}

Remarks explain_transposes(const Model& model) {
  Remarks remarks;
  for (const Graph& graph : model.graphs) {
    for (const Node* node : graph.nodes()) {
      if (node->op != Op::Transpose) continue;
      const auto [after, before] = seeds_of(*node);
      remarks.push_back(
          {Remark::Kind::TransposeLeft, node->origins,
           fmt::format("TRANSPOSE {} of {} stays because {} before it and {} after it need different layouts",
                       *constant_ints(*node->inputs[1]), node->inputs[0]->type, describe_blockers(before, graph),
                       describe_blockers(after, graph))});
    }
  }
  return remarks;
}

}  // namespace circlet
