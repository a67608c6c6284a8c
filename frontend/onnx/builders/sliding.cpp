#include "frontend/onnx/builders/sliding.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace circlet::from_onnx {

Sliding Sliding::with_explicit_pads(Expr x) const {
  if (padding == Padding::Valid) return *this;
  Sliding valid;
  for (int64_t axis = 2; const Slide& slide : axes) {
    const Dim& size = x.dim(axis++);
    // At stride 1 the dimension does not matter, so it may be dynamic.
    const auto [before, after] = slide.window.pads(slide.window.stride == 1 ? 1 : size.value(), padding);
    valid.axes.push_back({slide.window, before, after});
  }
  return valid;
}

Expr Sliding::padded(Expr x, int64_t first_axis, double value) const {
  Ints pads(2 * first_axis, 0);
  for (const Slide& slide : axes) pads.insert(pads.end(), {slide.before, slide.after});
  pads.resize(2 * x.rank(), 0);
  return pad(x, pads, value);
}

Sliding Sliding::planar() const { return {{axes.size() > 1 ? axes[axes.size() - 2] : Slide(), axes.back()}, padding}; }

Attributes Sliding::attributes() const {
  const Window down = planar().axes[0].window, across = axes.back().window;
  return {attr::padding(padding), attr::stride_h(down.stride), attr::stride_w(across.stride),
          attr::dilation_h(down.dilation), attr::dilation_w(across.dilation)};
}

Sliding read_windows(Call& call, Expr x, const Ints& kernel) {
  const size_t count = kernel.size();
  require(count > 0 && x.shape().size() == count + 2, "a kernel {} does not fit the input {}", kernel, x.shape());
  const Ints strides = call.ints("strides", Ints(count, 1)), dilations = call.ints("dilations", Ints(count, 1));
  const Ints pads = call.ints("pads", Ints(2 * count, 0));
  require(strides.size() == count && dilations.size() == count && pads.size() == 2 * count,
          "strides {}, dilations {} and pads {} do not all fit a kernel {}", strides, dilations, pads, kernel);
  for (const int64_t length : concatenated(concatenated(kernel, strides), dilations)) {
    require(length > 0 && std::in_range<int32_t>(length), "a window's size, stride or dilation is {}", length);
  }
  for (const int64_t length : pads) require(length >= 0 && std::in_range<int32_t>(length), "it pads by {}", length);
  require(read_auto_pad(call) == AutoPad::None || pads == Ints(2 * count, 0), "it has both pads and auto_pad");

  Sliding sliding;
  for (size_t i = 0; i < count; ++i)
    sliding.axes.push_back({{kernel[i], strides[i], dilations[i]}, pads[i], pads[count + i]});
  return sliding;
}

AutoPad read_auto_pad(Call& call) {
  const std::string_view name = call.choice("auto_pad", {"NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"});
  if (name == "SAME_UPPER") return AutoPad::SameUpper;
  return name == "SAME_LOWER" ? AutoPad::SameLower : AutoPad::None;
}

Sliding read_sliding(Call& call, Expr x, const Ints& kernel) {
  Sliding sliding = read_windows(call, x, kernel);
  const AutoPad auto_pad = read_auto_pad(call);
  if (auto_pad != AutoPad::None) sliding.padding = Padding::Same;
  if (auto_pad == AutoPad::SameLower) {
    sliding = sliding.with_explicit_pads(x);
    for (Slide& slide : sliding.axes) std::swap(slide.before, slide.after);
  }
  return sliding;
}

Ints spatial_axes(Expr x) {
  require(x.rank() > 2, "its input {} has no spatial axis", x.shape());
  return iota(2, x.rank());
}

Expr channels_last(Expr x) { return transpose(x, move_axis(1, -1, x.rank())); }

Expr channels_first(Expr x) { return transpose(x, move_axis(-1, 1, x.rank())); }

Expr to_image(Expr x) { return channels_last(x.rank() == 3 ? unsqueeze(x, {2}) : x); }

Expr from_image(Expr image, int64_t rank) {
  return rank == 3 ? squeeze(channels_first(image), {2}) : channels_first(image);
}

Expr cropped(Expr x, const Ints& cuts) {
  if (std::ranges::all_of(cuts, [](int64_t cut) { return cut <= 0; })) return x;
  Ints begin, end;
  int64_t begin_mask = 0, end_mask = 0;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (begin.emplace_back(std::max<int64_t>(cuts[2 * axis], 0)) == 0) begin_mask |= int64_t{1} << axis;
    if (end.emplace_back(-std::max<int64_t>(cuts[2 * axis + 1], 0)) == 0) end_mask |= int64_t{1} << axis;
  }
  Builder& builder = x.builder();
  return builder.add(Op::StridedSlice, {x, builder.ints(begin), builder.ints(end), builder.ints(Ints(x.rank(), 1))},
                     {attr::begin_mask(begin_mask), attr::end_mask(end_mask)});
}

Expr pad_or_crop(Expr x, const Ints& amounts) {
  Ints pads, cuts;
  for (const int64_t amount : amounts) {
    pads.push_back(std::max<int64_t>(amount, 0));
    cuts.push_back(-amount);
  }
  return cropped(pad(x, pads), cuts);
}

Expr pad_axis(Expr x, int64_t axis, int64_t before, int64_t after) {
  Ints amounts(2 * x.rank(), 0);
  amounts[2 * axis] = before;
  amounts[2 * axis + 1] = after;
  return pad_or_crop(x, amounts);
}

std::vector<Expr> taps(Expr x, int64_t axis, const Window& window) {
  require<Unsupported>(window.size <= max_taps, "a window of {} is not supported here", window.size);
  const Dim& size = x.dim(axis);
  require(!size.is_static() || size.value() >= window.reach(), "a window of {} does not fit {}", window.reach(), size);
  std::vector<Expr> parts;
  for (int64_t tap = 0; tap < window.size; ++tap) {
    const int64_t to_come = (window.size - 1 - tap) * window.dilation;
    parts.push_back(
        slice(x, axis, tap * window.dilation, to_come > 0 ? std::optional(-to_come) : std::nullopt, window.stride));
  }
  return parts;
}

Expr combine(Op op, const std::vector<Expr>& terms) {
  return std::accumulate(terms.begin() + 1, terms.end(), terms.at(0), [op](Expr a, Expr b) { return apply(op, a, b); });
}

}  // namespace circlet::from_onnx
