// Convolutions, each between a TRANSPOSE to channels last and one back.
#include <algorithm>
#include <utility>

#include "frontend/onnx/builders/dims.h"
#include "frontend/onnx/builders/sampling.h"
#include "frontend/onnx/builders/sliding.h"
#include "frontend/onnx/lowering.h"

namespace circlet::from_onnx {
namespace {

Expr convolve_plane(Expr image, Expr filter, Expr bias, int64_t groups, const Attributes& attributes) {
  Builder& builder = image.builder();
  if (groups > 1 && filter.dim(3) == 1) {
    return builder.add(Op::DepthwiseConv2D, {image, transpose(filter, {3, 1, 2, 0}), bias},
                       attributes.with(attr::depth_multiplier(filter.dim(0).value() / groups)));
  }
  // The groups follow from the channels, so their number must be known.
  if (groups > 1) image = reshape(image, image.shape().with({3}, filter.dim(3) * groups), {image});
  return builder.add(Op::Conv2D, {image, filter, bias}, attributes);
}

/// Convolves a channels-last image that is padded already. A volume is a batch of planes for each plane of the filter.
Expr convolve(Expr image, Expr filter, Expr bias, int64_t groups, const Sliding& sliding) {
  if (image.rank() == 4) return convolve_plane(image, filter, bias, groups, sliding.attributes());
  require<Unsupported>(image.rank() == 5, "a convolution over {} axes is not supported", image.rank() - 2);
  const std::vector<Expr> volumes = taps(image, 1, sliding.axes[0].window),
                          filters = split(filter, 1, std::ssize(volumes));
  const Expr no_bias = image.builder().filled(bias.shape().extents(), 0, bias.dtype());
  const Shape batch = volumes[0].shape().part(0, 2);
  std::vector<Expr> terms;
  for (size_t i = 0; i < volumes.size(); ++i) {
    const Expr planes = reshape(volumes[i], concatenated({batch.elements()}, image.shape().part(2, 5)), {volumes[0]});
    terms.push_back(
        convolve_plane(planes, squeeze(filters[i], {1}), i == 0 ? bias : no_bias, groups, sliding.attributes()));
  }
  return reshape(combine(Op::Add, terms), concatenated(batch, terms[0].shape().part(1, 4)), {volumes[0]});
}

Ints read_kernel(Call& call, Expr weights) {
  Ints kernel = gathered(weights.shape(), spatial_axes(weights)).extents();
  require(call.ints("kernel_shape", kernel) == kernel, "kernel_shape is not that of the weights {}", weights.shape());
  return kernel;
}

Expr read_bias(Call& call, size_t index, int64_t channels) {
  const Expr bias = call.optional_input(index);
  return bias ? bias : call.builder().filled({channels}, 0, call.input(0).dtype());
}

/// The weights of a transposed convolution hold all the input channels first, and any other's a group of them second.
int64_t read_groups(Call& call, Expr x, Expr weights, bool transposed = false) {
  const int64_t groups = call.integer("group", 1), first = weights.dim(0).value();
  require(groups > 0 && groups <= first && first % groups == 0 &&
              may_equal(transposed ? first : weights.dim(1) * groups, x.dim(1)),
          "weights {} in {} groups do not fit the input {}", weights.shape(), groups, x.shape());
  return groups;
}

Expr lower_conv(Call& call) {
  const Expr x = call.input(0), weights = call.input(1), bias = read_bias(call, 2, weights.dim(0).value());
  const Sliding given = read_sliding(call, x, read_kernel(call, weights));
  const Sliding sliding = x.rank() <= 4 ? given.planar() : given.with_explicit_pads(x);
  const int64_t groups = read_groups(call, x, weights);
  const Expr image = sliding.padded(to_image(x), 1);
  return from_image(convolve(image, to_image(weights), bias, groups, sliding), x.rank());
}

/// Where each tap of the kernel lies along one axis at each placement, before its offset: [placements..., taps].
Expr tap_coordinates(Expr placements, const Ints& kernel, const Slide& slide, int64_t axis) {
  const int64_t period = strides_of(kernel)[axis];
  Ints within = iota(0, product(kernel));
  for (int64_t& tap : within) tap = tap / period % kernel[axis] * slide.window.dilation - slide.before;
  const Expr origins = positions(placements, 1 + axis) * static_cast<double>(slide.window.stride);
  return cast(origins + placements.builder().ints(within), placements.dtype());
}

/// Samples an image with a row for each placement and a column for each tap, and convolves its rows.
Expr lower_deform_conv(Call& call) {
  const Expr x = call.input(0), weights = call.input(1), bias = read_bias(call, 3, weights.dim(0).value());
  const Ints kernel = read_kernel(call, weights);
  const Sliding sliding = read_windows(call, x, kernel);
  const int64_t groups = read_groups(call, x, weights), offset_groups = call.integer("offset_group", 1);
  const int64_t count = std::ssize(kernel), taps = product(kernel);
  const Expr offsets = channels_last(call.input(2)), mask = call.optional_input(4);
  require(offset_groups > 0 && offsets.rank() == x.rank() && offsets.dim(-1) == Dim(offset_groups) * taps * count,
          "offsets {} do not fit {} groups and a kernel {}", call.input(2).shape(), offset_groups, kernel);

  const Shape table{offsets.dim(0), offsets.shape().part(1, 1 + count).elements(), taps};
  const auto images = split(channels_last(x), -1, offset_groups), shifts = split(offsets, -1, offset_groups);
  const auto masks = mask ? split(channels_last(mask), -1, offset_groups) : std::vector<Expr>();
  std::vector<Expr> parts;
  for (int64_t i = 0; i < offset_groups; ++i) {
    std::vector<Expr> at;
    for (int64_t axis = 0; axis < count; ++axis) {
      const Expr undeformed = tap_coordinates(offsets, kernel, sliding.axes[axis], axis);
      at.push_back(reshape(slice(shifts[i], -1, axis, {}, count) + undeformed, table, {offsets}));
    }
    const Expr part = sample(images[i], at, {});
    parts.push_back(mask ? part * reshape(masks[i], concatenated(table, {1}), {offsets}) : part);
  }
  const Expr filter = reshape(channels_last(weights), {weights.dim(0), 1, taps, weights.dim(1)});
  const Expr y = convolve(concat(parts, 3), filter, bias, groups, {{Slide{{taps}}}});
  return channels_first(reshape(y, offsets.shape().with({-1}, weights.dim(0)), {offsets}));
}

/// The pads of a transposed convolution are what it crops off its full result. `after` is negative where it extends
/// that.
Sliding read_cropping(Call& call, Expr x, const Ints& kernel) {
  Sliding sliding = read_windows(call, x, kernel);
  const AutoPad auto_pad = read_auto_pad(call);
  const size_t count = kernel.size();
  const Ints extension = call.ints("output_padding", Ints(count, 0)), sizes = call.ints("output_shape", {});
  require(extension.size() == count && (sizes.empty() || sizes.size() == count || sizes.size() == count + 2),
          "output_padding {} or output_shape {} does not fit a kernel {}", extension, sizes, kernel);
  for (const int64_t length : concatenated(extension, sizes)) {
    require(length >= 0 && std::in_range<int32_t>(length), "output_padding or output_shape holds {}", length);
  }
  for (size_t i = 0; i < count; ++i) {
    auto& [window, before, after] = sliding.axes[i];
    if (!sizes.empty() || auto_pad != AutoPad::None) {
      const Dim& input = x.shape()[2 + i];
      const Dim wanted = sizes.empty() ? input * window.stride : Dim(sizes[sizes.size() - count + i]);
      const int64_t total = ((input - 1) * window.stride + window.reach() + extension[i] - wanted).value();
      before = std::max<int64_t>(auto_pad == AutoPad::SameUpper ? total / 2 : total - total / 2, 0);
      // Only output_shape extends the result: so say ONNX's shape inference and ONNX Runtime.
      after = sizes.empty() && total < 0 ? 0 : total - before;
    }
    after -= extension[i];
  }
  return sliding;
}

/// TRANSPOSE_CONV, which has no dilation and no groups, and crops only as SAME does.
Expr transpose_convolve(Expr image, Expr filter, Expr bias, Sliding sliding) {
  const bool same = std::ranges::all_of(sliding.axes, [](const Slide& slide) {
    const Window& window = slide.window;
    return slide.before + slide.after == window.size - window.stride &&
           slide.before == window.pads(window.stride, Padding::Same)[0];
  });
  sliding.padding = same ? Padding::Same : Padding::Valid;
  Shape shape = image.shape().with({3}, filter.dim(0));
  for (const int64_t axis : {1, 2}) {
    const auto& [window, before, after] = sliding.axes[axis - 1];
    shape[axis] =
        (shape[axis] - 1) * window.stride + (same ? window.stride : window.size + std::max<int64_t>(-after, 0));
  }
  Builder& builder = image.builder();
  const Expr y =
      builder.add(Op::TransposeConv, {sizes_of(builder, shape, {image}), filter, image, bias}, sliding.attributes());
  if (same) return y;
  const Slide &down = sliding.axes[0], &across = sliding.axes[1];
  return cropped(y, {0, 0, down.before, down.after, across.before, across.after, 0, 0});
}

/// Follows each element along `axis` with `stride - 1` zeros.
Expr spread(Expr x, int64_t axis, int64_t stride) {
  if (stride == 1) return x;
  const Shape& shape = x.shape();
  const Expr rows = reshape(x, {shape.part(0, axis + 1).elements(), 1, shape.part(axis + 1, x.rank()).elements()});
  return reshape(pad_axis(rows, 1, 0, stride - 1), shape.with({axis}, shape[axis] * stride), {x});
}

/// Any transposed convolution is a plain one of the spread image with the reversed filter.
Expr convolve_spread(Expr image, Expr filter, Expr bias, int64_t groups, Sliding sliding) {
  Ints margins{0, 0};
  for (int64_t axis = 1; auto& [window, before, after] : sliding.axes) {
    image = spread(image, axis, window.stride);
    filter = slice(filter, axis++, {}, {}, -1);
    margins.insert(margins.end(), {window.reach() - 1 - before, window.reach() - window.stride - after});
    window.stride = 1;
  }
  return convolve(pad_or_crop(image, concatenated(margins, {0, 0})), filter, bias, groups, sliding);
}

Expr lower_conv_transpose(Call& call) {
  const Expr x = call.input(0), weights = call.input(1);
  const Ints kernel = read_kernel(call, weights);
  const Sliding given = read_cropping(call, x, kernel), sliding = x.rank() <= 4 ? given.planar() : given;
  const int64_t groups = read_groups(call, x, weights, true);
  const int64_t inputs = weights.dim(0).value(), outputs = weights.dim(1).value() * groups;
  const Expr grouped = reshape(weights, Ints{groups, inputs / groups, outputs / groups, product(kernel)});
  const Expr filter =
      to_image(reshape(transpose(grouped, {0, 2, 1, 3}), concatenated({outputs, inputs / groups}, kernel)));
  const Expr image = to_image(x), bias = read_bias(call, 2, outputs);
  const bool native = groups == 1 && x.rank() <= 4 && std::ranges::all_of(sliding.axes, [](const Slide& slide) {
                        return slide.window.dilation == 1 && -slide.after < slide.window.stride;
                      });
  return from_image(
      native ? transpose_convolve(image, filter, bias, sliding) : convolve_spread(image, filter, bias, groups, sliding),
      x.rank());
}

}  // namespace

Lowerings convolution_lowerings() {
  return {
      {"Conv", lower_conv,
       "Up to three spatial axes. With a stride, SAME_LOWER needs static dimensions, as does SAME_UPPER in 3-D."},
      {"ConvTranspose", lower_conv_transpose, "Up to three spatial axes. output_shape needs static dimensions."},
      {"DeformConv", lower_deform_conv},
  };
}

}  // namespace circlet::from_onnx
