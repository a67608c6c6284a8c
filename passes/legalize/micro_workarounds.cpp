#include <algorithm>

#include "passes/legalize/operands.h"
#include "passes/legalize/workarounds.h"

namespace circlet {
namespace {

Rewrite concat_in_groups(const Match& m) {
  const std::vector<Expr> parts = m.inputs();
  std::vector<Expr> groups;
  for (size_t first = 0; first < parts.size(); first += short_concatenation) {
    const auto group = std::span(parts).subspan(first, std::min(short_concatenation, parts.size() - first));
    groups.push_back(concat({group.begin(), group.end()}, m.root().attributes[attr::axis]));
  }
  return reapplied(m, groups);
}

Rewrite slice_last_axes_whole(const Match& m) {
  const int64_t named = m.input(3).dim(0).value(), rank = m.input(0).rank();
  const int64_t of_named = (int64_t{1} << named) - 1, of_others = (int64_t{1} << rank) - 1 - of_named;
  const auto extended = [&](size_t operand, double filler) { return pad(m.input(operand), {0, rank - named}, filler); };
  const Attributes& old = m.root().attributes;
  return reapplied(
      m, {m.input(0), extended(1, 0), extended(2, 0), extended(3, 1)},
      {attr::begin_mask(old[attr::begin_mask] | of_others), attr::end_mask(old[attr::end_mask] | of_others),
       attr::shrink_axis_mask(old[attr::shrink_axis_mask] & of_named)});
}

}  // namespace

std::vector<Workaround> micro_workarounds() {
  return {
      {"short_concatenations", concat_in_groups},
      {"slices_name_all_axes", slice_last_axes_whole},
  };
}

}  // namespace circlet
