// The operators that shorten or lengthen axes.
#include <limits>
#include <numeric>

#include "frontend/onnx/builders/dims.h"
#include "frontend/onnx/builders/sampling.h"
#include "frontend/onnx/builders/sliding.h"
#include "frontend/onnx/lowering.h"
#include "ir/analysis/constants.h"

namespace circlet::from_onnx {
namespace {

/// The axes that an optional operand names, in its order, or else the first `count`.
Ints listed_axes(Expr given, int64_t count, int64_t rank) {
  Ints axes = given ? given.ints() : iota(0, count);
  require(resolve_axes(axes, rank).size() == axes.size(), "axes {} repeat", axes);
  for (int64_t& axis : axes) axis = resolve_axis(axis, rank);
  return axes;
}

/// A bound that means the same on an axis of `size`, but is too small for a runtime to overflow on.
Expr tamed(Expr bound, const Dim& size) {
  if (!bound.is_constant() || !size.is_static()) return bound;
  return bound.builder().ints({std::clamp(bound.ints()[0], -size.value() - 1, size.value())});
}

Expr lower_slice(Call& call) {
  constexpr int64_t far = std::numeric_limits<int32_t>::max();
  Builder& builder = call.builder();
  const Expr x = call.input(0), given_steps = call.optional_input(4);
  const Expr given_starts = call.attribute_or_input("starts", 10, 1),
             given_ends = call.attribute_or_input("ends", 10, 2);
  require(given_starts && given_ends, "it needs starts and ends");
  const std::vector<Expr> starts = dims_in(saturated(given_starts, x), x), ends = dims_in(saturated(given_ends, x), x);
  const Ints axes = listed_axes(call.attribute_or_input("axes", 10, 3), std::ssize(starts), x.rank());
  const Ints steps = given_steps ? given_steps.ints() : Ints(axes.size(), 1);
  require(starts.size() == axes.size() && ends.size() == axes.size() && steps.size() == axes.size(),
          "starts, ends, axes and steps differ in length");
  if (axes.empty()) return x;

  std::vector<Expr> begin(x.rank(), builder.ints({0})), end = begin;
  Ints strides(x.rank(), 1);
  int64_t begin_mask = (int64_t{1} << x.rank()) - 1, end_mask = begin_mask;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = axes[i];
    const Dim& size = x.dim(axis);
    const int64_t longest_step = size.is_static() ? size.value() + 1 : far / 2;
    strides[axis] = std::clamp(steps[i], -longest_step, longest_step);
    begin[axis] = tamed(starts[i], size);
    // Going backwards from before the first element, ONNX takes that element where Python takes none.
    const bool may_precede = !(known_dim(starts[i]).value_or(-far) + 1).is_non_negative();
    if (steps[i] < 0 && may_precede) begin[axis] = maximum(begin[axis], -dim_of(x, axis));
    begin_mask -= int64_t{1} << axis;
    if (known_dim(ends[i]) == (steps[i] > 0 ? far : -far)) continue;
    end[axis] = tamed(ends[i], size);
    end_mask -= int64_t{1} << axis;
  }
  return builder.add(Op::StridedSlice, {x, concat(begin, 0), concat(end, 0), builder.ints(strides)},
                     {attr::begin_mask(begin_mask), attr::end_mask(end_mask)});
}

std::vector<Expr> lower_split(Call& call) {
  const Expr x = call.input(0), given = call.attribute_or_input("split", 13, 1);
  const int64_t axis = call.integer("axis", 0), count = call.output_count();
  require(call.integer("num_outputs", count) == count, "num_outputs is not the number of its outputs");
  const Dim& size = x.dim(axis);
  if (!given && (call.opset() < 18 || size / count * count == size)) return split(x, axis, count);

  if (given && !given.is_constant()) {
    require(given.shape().elements() == count, "it has {} outputs, but the lengths {}", count, given.shape());
    return split_by_lengths(x, axis, given);
  }
  // Without lengths, the last part is the shorter one.
  if (!given && !size.is_static()) {
    const Expr whole = dim_of(x, axis),
               length = apply(Op::FloorDiv, whole + static_cast<double>(count - 1), static_cast<double>(count));
    std::vector<Expr> lengths(count, length);
    lengths.back() = whole - length * static_cast<double>(count - 1);
    return split_by_lengths(x, axis, concat(lengths, 0));
  }
  Ints lengths = given ? given.ints() : Ints(count, ceil_div(size, count).value());
  if (!given) lengths.back() = size.value() - (count - 1) * lengths[0];
  const Dim total = std::accumulate(lengths.begin(), lengths.end(), Dim(0));
  require(std::ssize(lengths) == count && std::ranges::min(lengths) >= 0 && may_equal(total, size),
          "dimension {} does not split into {} parts of {}", size, count, lengths);
  if (lengths == Ints(count, lengths[0]) && total == size) return split(x, axis, count);
  std::vector<Expr> parts;
  int64_t at = 0;
  for (const int64_t length : lengths) {
    parts.push_back(slice(x, axis, at, at + length));
    at += length;
  }
  return parts;
}

/// Whether MIRROR_PAD, which reflects only once, can pad so. A dynamic dimension is assumed to be long enough.
bool mirrors_once(Expr x, const Ints& pads) {
  return std::ranges::all_of(iota(0, std::ssize(pads)), [&](int64_t i) {
    return pads[i] == 0 || !x.dim(i / 2).is_static() || pads[i] < x.dim(i / 2).value();
  });
}

/// What a pad adds to an axis, and what it removes if it is negative.
Expr added_by(Expr pad) { return is_non_negative(pad) ? pad : maximum(pad, 0); }
Expr removed_by(Expr pad) { return is_non_negative(pad) ? pad.builder().ints({0}) : maximum(-pad, 0); }

Expr pad_with_own_elements(Expr x, const std::vector<Expr>& pads, std::string_view mode) {
  Builder& builder = x.builder();
  if (const Expr list = dim_list(builder, pads); list.is_constant()) {
    if (list.ints() == Ints(pads.size(), 0)) return x;
    if (mode == "reflect" && mirrors_once(x, list.ints())) {
      return builder.add(Op::MirrorPad, {x, pad_table(builder, list.ints())}, {attr::mirror_mode(MirrorMode::Reflect)});
    }
  }
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Expr before = pads[2 * axis], after = pads[2 * axis + 1];
    if (known_dim(before) == 0 && known_dim(after) == 0) continue;
    require(x.dim(axis) != 0, "an empty axis has no elements to pad with");
    const Expr whole = dim_of(x, axis), first = removed_by(before), size = whole - (first + removed_by(after));
    const Expr at = count_to(before + whole + after) - added_by(before);
    const Expr source = mode == "edge"   ? index_within(at, size)
                        : mode == "wrap" ? apply(Op::FloorMod, at, size)
                                         : reflected(at, size, MirrorMode::Reflect);
    x = gather(x, known_dim(first) == 0 ? source : source + first, axis);
  }
  return x;
}

Expr pad_with_value(Expr x, Expr pads, Expr value) {
  if (known_dims(*pads.value()) == Shape(Ints(2 * x.rank(), 0))) return x;
  const Expr table = reshape(pads, {x.rank(), 2});
  if (!value || constant_scalar(*value.value()) == 0.0) return x.builder().add(Op::Pad, {x, table});
  return x.builder().add(Op::PadV2, {x, table, cast(reshape(value, {}), x.dtype())});
}

/// Circle's pads are never negative, so what a computed one may remove is sliced off afterwards.
Expr pad_or_slice(Expr x, const std::vector<Expr>& pads, Expr value) {
  Builder& builder = x.builder();
  std::vector<Expr> added, begins, sizes;
  std::ranges::transform(pads, std::back_inserter(added), added_by);
  const Expr padded = pad_with_value(x, dim_list(builder, added), value);
  if (std::ranges::all_of(pads, is_non_negative)) return padded;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    begins.push_back(removed_by(pads[2 * axis]));
    sizes.push_back(dim_of(x, axis) + (pads[2 * axis] + pads[2 * axis + 1]));
  }
  const Expr begin = concat(begins, 0), size = concat(sizes, 0);
  const Expr y = builder.add(Op::StridedSlice, {padded, begin, begin + size, builder.ints(Ints(x.rank(), 1))});
  // The slice's type forgets that a pad of 512 - n gives 512.
  return known_dims(*size.value()) ? builder.add(Op::Reshape, {y, size}) : y;
}

Expr lower_pad(Call& call) {
  Builder& builder = call.builder();
  const Expr x = call.input(0), given = call.attribute_or_input("pads", 11, 1);
  const Expr value = call.attribute_or_input("value", 11, 2);
  const std::string_view mode = call.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const Ints axes = listed_axes(call.optional_input(3), x.rank(), x.rank());
  const std::vector<Expr> amounts = given ? dims_in(given, x) : std::vector<Expr>();
  require(amounts.size() == 2 * axes.size(), "it needs two pads for each of the axes {}", axes);

  std::vector<Expr> pads(2 * x.rank(), builder.ints({0}));
  Ints cuts(pads.size(), 0);
  for (size_t i = 0; i < amounts.size(); ++i) {
    const size_t side = 2 * axes[i % axes.size()] + i / axes.size();
    if (amounts[i].is_constant() && amounts[i].ints()[0] < 0) {
      cuts[side] = -amounts[i].ints()[0];
    } else {
      pads[side] = amounts[i];
    }
  }
  if (mode == "constant") return cropped(pad_or_slice(x, pads, value), cuts);
  return pad_with_own_elements(cropped(x, cuts), pads, mode);
}

}  // namespace

Lowerings slicing_lowerings() {
  return {
      {"Pad", lower_pad},
      {"Slice", lower_slice},
      {"Split", lower_split},
  };
}

}  // namespace circlet::from_onnx
