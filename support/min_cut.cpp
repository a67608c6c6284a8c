#include "support/min_cut.h"

#include <algorithm>
#include <limits>

namespace circlet {
namespace {

constexpr int64_t unlimited = std::numeric_limits<int64_t>::max() / 2;

}  // namespace

void MinCut::add_cost(const std::vector<size_t>& stayers, const std::vector<size_t>& movers, int64_t weight) {
  if (stayers.empty() || movers.empty()) return;
  const size_t any_stays = add_vertex(), any_moves = add_vertex();
  for (const size_t item : stayers) add_arc(item, any_stays, unlimited);
  add_arc(any_stays, any_moves, weight);
  for (const size_t item : movers) add_arc(any_moves, item, unlimited);
}

int64_t MinCut::solve() {
  int64_t flow = 0;
  while (measure_distances()) flow += push_blocking_flow();
  return flow;
}

size_t MinCut::add_vertex() {
  arcs_from_.emplace_back();
  return arcs_from_.size() - 1;
}

void MinCut::add_arc(size_t tail, size_t head, int64_t room) {
  arcs_from_[tail].push_back(arcs_.size());
  arcs_.push_back({head, room});
  arcs_from_[head].push_back(arcs_.size());
  arcs_.push_back({tail, 0});
}

bool MinCut::measure_distances() {
  distance_.assign(arcs_from_.size(), unreached);
  distance_[always_moves] = 0;
  std::vector<size_t> queue{always_moves};
  for (size_t next = 0; next < queue.size(); ++next) {
    for (const size_t back : arcs_from_[queue[next]]) {
      const size_t tail = arcs_[back].head;
      if (arcs_[back ^ 1].room == 0 || distance_[tail] != unreached) continue;
      distance_[tail] = distance_[queue[next]] + 1;
      queue.push_back(tail);
    }
  }
  return distance_[always_stays] != unreached;
}

int64_t MinCut::push_blocking_flow() {
  std::vector<size_t> tried(arcs_from_.size()), path;
  int64_t total = 0;
  while (true) {
    const size_t at = path.empty() ? always_stays : arcs_[path.back()].head;
    if (at == always_moves) {
      const auto narrowest = std::ranges::min_element(path, {}, [&](size_t arc) { return arcs_[arc].room; });
      const int64_t flow = arcs_[*narrowest].room;
      for (const size_t arc : path) {
        arcs_[arc].room -= flow;
        arcs_[arc ^ 1].room += flow;
      }
      total += flow;
      path.erase(narrowest, path.end());
    } else if (tried[at] < arcs_from_[at].size()) {
      const size_t arc = arcs_from_[at][tried[at]];
      if (arcs_[arc].room > 0 && distance_[arcs_[arc].head] == distance_[at] - 1) {
        path.push_back(arc);
      } else {
        ++tried[at];
      }
    } else if (path.empty()) {
      return total;
    } else {
      ++tried[arcs_[path.back() ^ 1].head];
      path.pop_back();
    }
  }
}

}  // namespace circlet
