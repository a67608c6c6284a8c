#include "passes/layout/layout.h"

#include <algorithm>
#include <array>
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

}  // namespace

// One sweep. A node moves at most once in it, so a sweep is linear for each layout that occurs.
bool assign_layouts(Graph& graph, PassContext& /*context*/) {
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
