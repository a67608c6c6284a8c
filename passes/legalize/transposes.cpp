// Decomposes a TRANSPOSE of high rank into a few of a rank that the target takes.
#include <algorithm>
#include <bit>

#include "passes/legalize/operands.h"
#include "passes/legalize/patterns.h"

namespace circlet {
namespace {

/// Blocks of neighbouring axes that move as one, and the permutation that a TRANSPOSE applies to them.
struct BlockMove {
  std::vector<Ints> blocks;
  Ints perm;

  Ints moved() const {
    Ints axes;
    for (const int64_t block : perm) axes = concatenated(std::move(axes), blocks[block]);
    return axes;
  }
};

// Here an axis is known by the place where it must end, so the work is to sort a permutation.

/// Its longest runs that are already in order.
std::vector<Ints> runs_of(const Ints& places) {
  std::vector<Ints> runs;
  for (const int64_t place : places) {
    if (runs.empty() || runs.back().back() + 1 != place) runs.emplace_back();
    runs.back().push_back(place);
  }
  return runs;
}

/// Of all ways to cut between runs into at most `limit` blocks and to reorder those, the one that leaves the fewest.
BlockMove best_move(const Ints& places, int64_t limit) {
  const std::vector<Ints> runs = runs_of(places);
  const int64_t count = std::min(limit, std::ssize(runs));
  BlockMove best;
  size_t fewest = runs.size();
  for (unsigned cuts = 0; cuts < 1U << (runs.size() - 1); ++cuts) {
    if (std::popcount(cuts) != count - 1) continue;
    BlockMove move{{runs[0]}, iota(0, count)};
    for (size_t run = 1; run < runs.size(); ++run) {
      if ((cuts >> (run - 1) & 1) != 0) move.blocks.emplace_back();
      move.blocks.back() = concatenated(std::move(move.blocks.back()), runs[run]);
    }
    while (std::ranges::next_permutation(move.perm).found) {
      const size_t left = runs_of(move.moved()).size();
      if (left < fewest) fewest = left, best = move;
    }
  }
  return best;
}

}  // namespace

Rule transpose_in_steps(const Target& target) {
  const Pattern x = m_any(), perm = m_constant();
  return {"transpose_in_steps", m_transpose(x, perm),
          [=, limit = target.max_rank_of(Op::Transpose)](const Match& m) -> Rewrite {
            Ints wanted = m[perm].ints();
            std::erase_if(wanted, [&](int64_t axis) { return m[x].dim(axis) == 1; });
            const Shape dims = gathered(m[x].shape(), wanted);
            Ints places = iota(0, dims.rank());
            std::ranges::sort(places, {}, [&](int64_t place) { return wanted[place]; });

            Expr y = m[x];
            while (!is_identity(places)) {
              const BlockMove move = best_move(places, limit);
              if (move.blocks.empty()) return {};
              Shape merged;
              for (const Ints& block : move.blocks) merged.push_back(gathered(dims, block).elements());
              y = transpose(reshape(y, merged, {m[x]}), move.perm);
              places = move.moved();
            }
            return as_result(m, y);
          }};
}

}  // namespace circlet
