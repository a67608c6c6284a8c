#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace circlet {

/// Each of `starts`, preceded by all that it depends on. Nodes are numbers below `count`, and nothing recurses.
/// `for_each_source(node, visit)` names a node's dependencies, of which the last comes first in the result.
/// `refuse_cycle(node)` must throw.
template <class ForEachSource, class RefuseCycle>
std::vector<size_t> topological_order(size_t count, std::span<const size_t> starts, ForEachSource for_each_source,
                                      RefuseCycle refuse_cycle) {
  enum class State : uint8_t { New, Open, Done };
  struct Visit {
    size_t node;
    bool is_leaving;
  };
  std::vector<State> states(count, State::New);
  std::vector<size_t> order;
  std::vector<Visit> pending;
  for (const size_t start : starts) {
    for (pending.push_back({start, false}); !pending.empty();) {
      const auto [node, is_leaving] = pending.back();
      pending.pop_back();
      if (is_leaving) {
        states[node] = State::Done;
        order.push_back(node);
      } else if (states[node] == State::New) {
        states[node] = State::Open;
        pending.push_back({node, true});
        for_each_source(node, [&](size_t source) { pending.push_back({source, false}); });
      } else if (states[node] == State::Open) {
        refuse_cycle(node);
      }
    }
  }
  return order;
}

}  // namespace circlet
