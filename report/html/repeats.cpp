#include "report/html/repeats.h"

#include <algorithm>

namespace circlet {
namespace {

constexpr size_t longest_layer = 400;
/// Less than this is chance, and no layer.
constexpr size_t fewest_saved = 4;

/// How many items need not be shown.
size_t saved_by(const Repeat& repeat) { return repeat.length * (repeat.times - 1); }

/// By position, the repeat that starts there and saves most. Of equals, the shortest.
std::vector<Repeat> best_repeats(std::span<const std::string> items) {
  std::vector<Repeat> best(items.size(), {0, 1, 1});
  for (size_t length = 1; length <= longest_layer && 2 * length <= items.size(); ++length) {
    size_t matching = 0;
    for (size_t at = items.size() - length; at-- > 0;) {
      matching = items[at] == items[at + length] ? matching + 1 : 0;
      const Repeat repeat{at, length, 1 + matching / length};
      if (saved_by(repeat) >= std::max(fewest_saved, saved_by(best[at]) + 1)) best[at] = repeat;
    }
  }
  return best;
}

}  // namespace

std::vector<Repeat> repeats_in(std::span<const std::string> items) {
  const std::vector<Repeat> best = best_repeats(items);
  // From the end: the most that can be saved from each position on.
  std::vector<size_t> max_saved(items.size() + 1);
  for (size_t at = items.size(); at-- > 0;) {
    max_saved[at] = std::max(max_saved[at + 1], saved_by(best[at]) + max_saved[at + best[at].length * best[at].times]);
  }
  std::vector<Repeat> stretches;
  for (size_t at = 0; at < items.size();) {
    const size_t end = at + best[at].length * best[at].times;
    if (best[at].times > 1 && max_saved[at] == saved_by(best[at]) + max_saved[end]) {
      stretches.push_back(best[at]);
      at = end;
      continue;
    }
    if (stretches.empty() || stretches.back().times > 1) stretches.push_back({at, 0, 1});
    ++stretches.back().length;
    ++at;
  }
  return stretches;
}

}  // namespace circlet
