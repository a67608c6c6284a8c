#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace circlet {

/// Chooses for each item whether it stays or moves, at the least total cost, by maximum flow (Dinic's algorithm).
class MinCut {
 public:
  /// Items that are settled. The free ones are numbered from `first_item`.
  static constexpr size_t always_stays = 0, always_moves = 1, first_item = 2;

  explicit MinCut(size_t items) : arcs_from_(first_item + items) {}

  /// Costs `weight`, once, if any of `stayers` stays while any of `movers` moves.
  void add_cost(const std::vector<size_t>& stayers, const std::vector<size_t>& movers, int64_t weight);

  /// Returns the least cost. Among the choices with that cost, `moves` is then the one that moves least.
  int64_t solve();
  bool moves(size_t item) const { return distance_[item] != unreached; }

 private:
  static constexpr int64_t unreached = -1;

  /// Arcs come in pairs: the reverse of arc i is arc i ^ 1.
  struct Arc {
    size_t head;
    int64_t room;
  };

  size_t add_vertex();
  void add_arc(size_t tail, size_t head, int64_t room);
  /// Measures each vertex's distance to the sink. Returns whether the source is among those reached.
  bool measure_distances();
  int64_t push_blocking_flow();

  std::vector<Arc> arcs_;
  std::vector<std::vector<size_t>> arcs_from_;
  std::vector<int64_t> distance_;
};

}  // namespace circlet
