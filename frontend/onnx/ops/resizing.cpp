// The operators that change the resolution of an image.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "frontend/onnx/builders/dims.h"
#include "frontend/onnx/builders/resampling.h"
#include "frontend/onnx/builders/sliding.h"
#include "frontend/onnx/lowering.h"

namespace circlet::from_onnx {
namespace {

using ResizedAxes = std::vector<ResizedAxis>;

Expr real(Expr x) { return cast(x, DType::F32); }
Expr element(Expr list, size_t index) {
  return slice(list, 0, static_cast<int64_t>(index), static_cast<int64_t>(index) + 1);
}
bool is_given(Expr list) { return list && list.shape().elements() != 0; }
bool is_constantly(Expr x, double value) { return x.is_constant() && x.scalar() == value; }

/// The scale if it is a constant whole number, and otherwise 0.
int64_t whole_scale(Expr scale) {
  const double value = scale.is_constant() ? scale.scalar() : 0;
  return value == std::floor(value) ? static_cast<int64_t>(value) : 0;
}

ResizedAxis resize_axis_by(Expr x, int64_t axis, Expr scale, double rounding = 0) {
  if (scale.is_constant()) {
    require(scale.scalar() > 0 && scale.scalar() < std::numeric_limits<int32_t>::max(), "it scales by {}",
            scale.scalar());
  }
  const Expr from = real(dim_of(x, axis));
  if (const int64_t factor = whole_scale(scale)) {
    const Expr size = sizes_of(x.builder(), {x.dim(axis) * factor}, {x});
    return {.axis = axis, .size = size, .from = from, .to = real(size), .scale = scale, .is_exact = true};
  }
  const Expr to = floor(from * scale + rounding);
  return {.axis = axis,
          .size = cast(to, DType::I32),
          .from = from,
          .to = to,
          .scale = scale,
          .is_exact = is_constantly(from * scale - to, 0)};
}

ResizedAxis resize_axis_to(Expr x, int64_t axis, Expr size) {
  const Dim& input = x.dim(axis);
  const std::optional<Dim> known = known_dim(size);
  if (known == input) return resize_axis_by(x, axis, real(x.builder().ints({1})));
  const Expr from = real(dim_of(x, axis)), to = real(size);
  return {.axis = axis, .size = size, .from = from, .to = to, .scale = to / from, .is_exact = true};
}

/// Scales all the axes alike, by the minimum or the maximum of their scales.
void keep_aspect_ratio(ResizedAxes& resized_axes, Expr x, Op choose) {
  std::vector<Expr> scales;
  for (const ResizedAxis& resized : resized_axes) scales.push_back(resized.scale);
  const Expr scale = combine(choose, scales);
  for (ResizedAxis& resized : resized_axes) resized = resize_axis_by(x, resized.axis, scale, 0.5);
}

ResizedAxes resize_axes_by(Expr x, const Ints& axes, Expr scales) {
  require(scales.shape() == Shape{std::ssize(axes)}, "it needs a scale for each of the axes {}", axes);
  ResizedAxes resized_axes;
  for (size_t i = 0; i < axes.size(); ++i) resized_axes.push_back(resize_axis_by(x, axes[i], real(element(scales, i))));
  return resized_axes;
}

ResizedAxes resize_axes_to(Expr x, const Ints& axes, Expr list) {
  const std::vector<Expr> sizes = dims_in(list, x);
  require(sizes.size() == axes.size(), "it needs a size for each of the axes {}", axes);
  ResizedAxes resized_axes;
  for (size_t i = 0; i < axes.size(); ++i) resized_axes.push_back(resize_axis_to(x, axes[i], sizes[i]));
  return resized_axes;
}

/// Whether RESIZE_NEAREST_NEIGHBOR, with or without half-pixel centres, is known to take the same elements.
bool is_native_nearest(const Resampling& how, const ResizedAxis& resized, bool half_pixel) {
  if (const Expr wanted = how.nearest(resized); wanted.is_constant()) {
    const Expr taken =
        minimum(floor((resized.steps() + (half_pixel ? 0.5 : 0)) * (resized.from / resized.to)), resized.from - 1);
    return taken.is_constant() && taken.ints() == wanted.ints();
  }
  // For any shape, these repeat each element. Only the inverse of a power of two is exact enough to hit the borders.
  const auto factor = static_cast<uint64_t>(whole_scale(resized.scale));
  const bool repeats = how.transformation == "asymmetric"
                           ? how.rounding == "floor" || how.rounding == "legacy"
                           : how.transformation.ends_with("half_pixel") && how.rounding.starts_with("round");
  return repeats && factor > 0 && (half_pixel || std::has_single_bit(factor));
}

/// Whether RESIZE_BILINEAR, with the flag of this transformation, is known to sample the same points.
bool is_native_linear(const Resampling& how, const ResizedAxis& resized) {
  if (how.antialias && !is_constantly(real(resized.scale < 1), 0)) return false;
  if (how.transformation == "align_corners") return true;
  // PyTorch takes the first element for a result of size 1.
  if (how.transformation == "pytorch_half_pixel" && whole_scale(resized.scale) == 0 &&
      !is_constantly(real(resized.to > 1), 1))
    return false;
  return resized.is_exact && how.transformation != "tf_half_pixel_for_nn";
}

/// The attributes with which Circle's operator for this mode computes the same, if there are any.
std::optional<Attributes> native_attributes(const Resampling& how, const ResizedAxes& resized_axes) {
  const auto all = [&](const auto& holds) { return std::ranges::all_of(resized_axes, holds); };
  if (how.crops()) return std::nullopt;
  if (how.mode == "linear" && all([&](const ResizedAxis& resized) { return is_native_linear(how, resized); })) {
    return Attributes{attr::align_corners(how.transformation == "align_corners"),
                      attr::half_pixel_centers(how.transformation.find("half_pixel") != std::string_view::npos)};
  }
  for (const bool half_pixel : {false, true}) {
    if (how.mode == "nearest" &&
        all([&](const ResizedAxis& resized) { return is_native_nearest(how, resized, half_pixel); })) {
      return Attributes{attr::half_pixel_centers(half_pixel)};
    }
  }
  return std::nullopt;
}

/// Circle's own operator, or an empty Expr.
Expr resize_natively(Expr x, const Resampling& how, const ResizedAxes& resized_axes) {
  const auto only_within = [&](int64_t first, int64_t last) {
    return std::ranges::all_of(
        resized_axes, [&](const ResizedAxis& resized) { return first <= resized.axis && resized.axis <= last; });
  };
  const bool channels_first = x.rank() <= 4 && only_within(2, 3), channels_last = x.rank() == 4 && only_within(1, 2);
  if (!is_float(x.dtype()) || (!channels_first && !channels_last)) return {};
  const std::optional<Attributes> attributes = native_attributes(how, resized_axes);
  if (!attributes) return {};

  const Expr image = channels_first ? to_image(x) : x;
  std::vector sizes{dim_of(image, 1), dim_of(image, 2)};
  for (const ResizedAxis& resized : resized_axes)
    sizes[resized.axis - (channels_first ? x.rank() - 2 : 1)] = resized.size;
  const Expr y = x.builder().add(how.mode == "linear" ? Op::ResizeBilinear : Op::ResizeNearest,
                                 {image, concat(sizes, 0)}, *attributes);
  return channels_first ? from_image(y, x.rank()) : y;
}

Expr resize(Expr x, const Resampling& how, ResizedAxes resized_axes) {
  std::erase_if(resized_axes, [&](const ResizedAxis& resized) {
    return is_constantly(resized.scale, 1) &&
           (!how.crops() || (is_constantly(resized.start, 0) && is_constantly(resized.end, 1)));
  });
  if (resized_axes.empty()) return x;
  if (const Expr y = resize_natively(x, how, resized_axes)) return y;
  for (const ResizedAxis& resized : resized_axes) x = how.along(x, resized);
  return x;
}

/// Upsample, and Resize in opset 10.
Expr lower_upsample(Call& call) {
  const Expr x = call.input(0), scales = call.attribute_or_input("scales", 9, 1);
  require(is_given(scales), "it needs scales");
  return resize(x, {.mode = call.choice("mode", {"nearest", "linear"})}, resize_axes_by(x, iota(0, x.rank()), scales));
}

Resampling read_resampling(Call& call) {
  return {.mode = call.choice("mode", {"nearest", "linear", "cubic"}),
          .transformation = call.choice("coordinate_transformation_mode",
                                        {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                         "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
          .rounding = call.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
          .cubic_coefficient = call.number("cubic_coeff_a", -0.75F),
          .extrapolation = call.number("extrapolation_value", 0),
          .antialias = call.flag("antialias"),
          .exclude_outside = call.flag("exclude_outside")};
}

Expr lower_resize(Call& call) {
  if (call.opset() < 11) return lower_upsample(call);
  const Expr x = call.input(0), region = call.optional_input(1), scales = call.optional_input(2),
             sizes = call.optional_input(3);
  const Resampling how = read_resampling(call);
  const std::string_view policy = call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  Ints axes = call.ints("axes", iota(0, x.rank()));
  require(resolve_axes(axes, x.rank()).size() == axes.size(), "axes {} repeat", axes);
  for (int64_t& axis : axes) axis = resolve_axis(axis, x.rank());
  require(is_given(scales) != is_given(sizes), "it needs either scales or sizes");

  ResizedAxes resized_axes = is_given(sizes) ? resize_axes_to(x, axes, sizes) : resize_axes_by(x, axes, scales);
  if (is_given(sizes) && policy != "stretch")
    keep_aspect_ratio(resized_axes, x, policy == "not_larger" ? Op::Minimum : Op::Maximum);
  // There ONNX's reference takes the length before it is rounded down, and ONNX Runtime the length after.
  require<Unsupported>(how.transformation != "align_corners" || is_given(sizes) ||
                           std::ranges::all_of(resized_axes, &ResizedAxis::is_exact),
                       "align_corners is ambiguous with scales that give no whole size: give it sizes instead");
  if (how.crops()) {
    require(region && region.shape() == Shape{2 * std::ssize(axes)},
            "roi needs a start and an end for each of the axes {}", axes);
    for (size_t i = 0; i < axes.size(); ++i) {
      resized_axes[i].start = real(element(region, i));
      resized_axes[i].end = real(element(region, axes.size() + i));
    }
  }
  return resize(x, how, std::move(resized_axes));
}

/// Takes channels that run over [first, second] to run over [second, first].
Expr swap_channel_factors(Expr image, int64_t first) {
  const int64_t channels = image.dim(3).value();
  if (first == 1 || first == channels) return image;
  const Expr table = reshape(image.builder().ints(iota(0, channels)), {first, channels / first});
  return gather(image, reshape(transpose(table, {1, 0}), {channels}), 3);
}

/// Circle's channels run over the block and then the depth, as in mode DCR. In mode CRD the depth comes first.
template <Op op>
Expr as_block_move(Call& call) {
  const Expr x = call.input(0);
  const int64_t block = call.get<int64_t>("blocksize");
  const bool depth_first = call.choice("mode", {"DCR", "CRD"}) == "CRD";
  require(x.rank() == 4 && block > 0, "a block size of {} does not fit the input {}", block, x.shape());
  if (block == 1) return x;
  const int64_t area = product({block, block});
  Expr image = to_image(x);
  if (depth_first && op == Op::DepthToSpace) {
    const int64_t channels = x.dim(1).value();
    require(channels > 0 && channels % area == 0, "{} channels do not divide into blocks of {}", channels, area);
    image = swap_channel_factors(image, channels / area);
  }
  image = apply(op, image, {attr::block_size(block)});
  return from_image(depth_first && op == Op::SpaceToDepth ? swap_channel_factors(image, area) : image, 4);
}

}  // namespace

Lowerings resizing_lowerings() {
  return {
      {"DepthToSpace", as_block_move<Op::DepthToSpace>},
      {"Resize", lower_resize,
       "Integers only in nearest mode. antialias needs constant scales, and align_corners sizes, or scales that give "
       "whole sizes."},
      {"SpaceToDepth", as_block_move<Op::SpaceToDepth>},
      {"Upsample", lower_upsample, "Integers only in nearest mode."},
  };
}

}  // namespace circlet::from_onnx
