// Lookups, slices and other movements of data within a target's limits. They keep every code.
#include <algorithm>
#include <ranges>

#include "ir/ops/slicing.h"
#include "passes/legalize/limits/limit_rewrites.h"

namespace circlet {
namespace {

Rewrite gather_by_slices(const Match& m, const Allowance& allowance) {
  if (!m.input(1).is_constant()) return {};
  return as_result(m, picked(m.input(0), m.input(1).ints(), m.root().attributes[attr::axis], allowance));
}

Rewrite gather_along_first_axis(const Match& m, const Allowance& /*allowance*/) {
  const Expr x = m.input(0), indices = reshape(m.input(1), {m.input(1).shape().elements()});
  const Ints perm = move_axis(resolve_axis(m.root().attributes[attr::axis], x.rank()), 0, x.rank());
  return as_result(m, transpose(gather(transpose(x, perm), indices, 0), inverse(perm)));
}

Expr reversed_along(Expr x, int64_t axis, const Allowance& allowance) {
  if (allowance.runs_on_npu(Op::Reverse)) return x.builder().add(Op::Reverse, {x, x.builder().ints({axis})});
  Ints positions = iota(0, x.dim(axis).value());
  std::ranges::reverse(positions);
  return picked(x, positions, axis, allowance);
}

Rewrite reverse_by_picking(const Match& m, const Allowance& allowance) {
  Expr x = m.input(0);
  for (const int64_t axis : axes_of(m)) x = reversed_along(x, axis, allowance);
  return x;
}

/// Each axis with a step becomes the height or the width of an image, and is then read forwards.
Rewrite slice_axis_by_axis(const Match& m, const Allowance& allowance) {
  if (m.result().shape().elements() == 0) return {};
  Expr x = m.input(0);
  for (int64_t axis = -1; const AxisRange& range : slice_ranges(m.root().view())) {
    const int64_t count = range.count.value(), step = count == 1 ? 1 : std::abs(range.step);
    const int64_t span = (count - 1) * step, first = range.begin.value() - (range.step < 0 ? span : 0);
    const Shape before = x.shape().part(0, ++axis), after = x.shape().part(axis + 1, x.rank());
    if (step == 1) {
      x = slice(x, axis, first, first + count);
    } else {
      const Shape outer = before.elements() == 1 ? Shape() : allowance.dimensions_for(before);
      const Expr image = reshape(x, concatenated(concatenated(outer, {x.dim(axis)}), allowance.dimensions_for(after)));
      x = reshape(slice(image, outer.rank(), first, first + span + 1, step), x.shape().with({axis}, count));
    }
    if (range.step < 0 && count > 1) x = reversed_along(x, axis, allowance);
  }
  return as_result(m, x);
}

std::vector<Expr> layers_along(Expr x, int64_t axis) {
  require<Unsupported>(x.dim(axis).value() <= max_pieces, "it would take {} slices", x.dim(axis));
  return split(x, axis, x.dim(axis).value());
}

Rewrite one_image_at_a_time(const Match& m, const Allowance& /*allowance*/) {
  std::vector<Expr> images = layers_along(m.input(0), 0);
  for (Expr& image : images) image = reapplied(m, {image, m.input(1)})[0];
  return concat(images, 0);
}

/// Each layer along the shortest axis is transposed without that axis.
Rewrite transpose_in_layers(const Match& m, const Allowance& /*allowance*/) {
  const Ints extents = m.input(0).shape().extents();
  if (extents.size() < 4) return {};
  const int64_t axis = std::ranges::min_element(extents) - extents.begin(), place = inverse(m.input(1).ints())[axis];
  Ints perm = m.input(1).ints();
  perm.erase(perm.begin() + place);
  for (int64_t& source : perm) source -= source > axis ? 1 : 0;
  std::vector<Expr> layers = layers_along(m.input(0), axis);
  for (Expr& layer : layers) layer = unsqueeze(transpose(squeeze(layer, {axis}), perm), {place});
  return concat(layers, place);
}

Rewrite scalars_as_vectors(const Match& m, const Allowance& /*allowance*/) {
  std::vector<Expr> operands = m.inputs();
  for (Expr& x : operands) x = x.rank() == 0 ? reshape(x, {1}) : x;
  return as_result(m, reapplied(m, operands)[0]);
}

}  // namespace

Expr picked(Expr x, const Ints& positions, int64_t axis, const Allowance& allowance) {
  std::vector<std::pair<int64_t, int64_t>> runs;
  for (const int64_t position : positions) {
    require<Unsupported>(0 <= position && position < x.dim(axis).value(), "an index is out of range");
    if (runs.empty() || runs.back().second != position) runs.emplace_back(position, position);
    ++runs.back().second;
  }
  // A few slices cost less than the TRANSPOSEs that a GATHER may need.
  constexpr int64_t few = 8;
  if (std::ssize(runs) > few && allowance.runs_on_npu(Op::Gather)) return gather(x, x.builder().ints(positions), axis);
  require<Unsupported>(!runs.empty() && std::ssize(runs) <= max_pieces, "it would take {} slices", runs.size());
  std::vector<Expr> slices;
  slices.reserve(runs.size());
  for (const auto& [begin, end] : runs) slices.push_back(slice(x, axis, begin, end));
  return concat(slices, axis);
}

std::vector<LimitRewrite> movement_limit_rewrites() {
  using enum Op;
  return {
      {"gather_by_slices", {Gather}, {"axis", whole_operator}, gather_by_slices},
      {"gather_along_first_axis", {Gather}, {"axis"}, gather_along_first_axis},
      {"reverse_by_picking", {Reverse}, {whole_operator}, reverse_by_picking},
      {"slice_axis_by_axis",
       {StridedSlice},
       {"backward_steps", "batch_step", "depth_step", "scalars"},
       slice_axis_by_axis},
      {"one_image_at_a_time", {ResizeBilinear, ResizeNearest}, {"batch"}, one_image_at_a_time},
      {"transpose_in_layers", {Transpose}, {"batch", "batch_shift", "largest_plane"}, transpose_in_layers},
      {"scalars_as_vectors", concatenated(ops_with(Trait::Elementwise), {Gather}), {"scalars"}, scalars_as_vectors},
  };
}

}  // namespace circlet
