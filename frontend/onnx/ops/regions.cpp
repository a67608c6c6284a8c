// The operators that sample images at grids of points, cut regions out of them, or put those together.
// The coordinates of a grid run from -1 to 1, and list the last axis first.

#include "frontend/onnx/builders/dims.h"
#include "frontend/onnx/builders/indices.h"
#include "frontend/onnx/builders/sampling.h"
#include "frontend/onnx/builders/sliding.h"
#include "frontend/onnx/lowering.h"

namespace circlet::from_onnx {
namespace {

Expr lower_center_crop_pad(Call& call) {
  Expr x = call.input(0);
  const Ints sizes = call.input(1).ints(), axes = call.ints("axes", iota(0, x.rank()));
  require(sizes.size() == axes.size(), "the sizes {} do not fit the axes {}", sizes, axes);
  for (size_t i = 0; i < axes.size(); ++i) {
    require(sizes[i] >= 0, "a size is negative");
    const int64_t growth = sizes[i] - x.dim(axes[i]).value();
    x = pad_axis(x, resolve_axis(axes[i], x.rank()), growth / 2, growth - growth / 2);
  }
  return x;
}

/// Each element of each block is added to its pixel of the padded image.
Expr lower_col2im(Call& call) {
  Builder& builder = call.builder();
  const Expr x = call.input(0);
  const Ints image = call.input(1).ints(), block = call.input(2).ints();
  const int64_t rank = std::ssize(image);
  const Ints strides = call.ints("strides", Ints(rank, 1)), dilations = call.ints("dilations", Ints(rank, 1));
  const Ints pads = call.ints("pads", Ints(2 * rank, 0));
  require(x.rank() == 3 && rank > 0 && block.size() == image.size() && strides.size() == image.size() &&
              dilations.size() == image.size() && pads.size() == 2 * image.size(),
          "its attributes and inputs differ in their numbers of axes");
  require(std::ranges::min(concatenated(concatenated(image, block), concatenated(strides, dilations))) > 0 &&
              std::ranges::min(pads) >= 0,
          "a size, stride, dilation or pad is out of range");
  Shape padded;
  Expr pixels = builder.filled({1, 1}, 0, DType::I32);  // By the place in a block, and by the block.
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Dim size = padded.emplace_back(Dim(image[axis]) + pads[axis] + pads[rank + axis]);
    const int64_t span = (Dim(block[axis] - 1) * dilations[axis] + 1).value();
    const Expr offsets = unsqueeze(count_to(builder.ints({span}), dilations[axis]), {1, 2});
    const Expr starts = count_to(builder.ints({size.value() - span + 1}), strides[axis]);
    pixels = unsqueeze(pixels, {1, 3}) * size.value() + offsets + starts;
    pixels = reshape(pixels, {pixels.dim(0) * pixels.dim(1), pixels.dim(2) * pixels.dim(3)});
  }
  require(may_equal(x.dim(2), pixels.dim(1)), "it needs {} blocks, not {}", pixels.dim(1), x.dim(2));
  const Shape planes{x.dim(0), x.dim(1) / pixels.dim(0)};
  const Expr updates = transpose(reshape(x, {planes.elements(), pixels.shape().elements()}), {1, 0});
  const Expr sums = builder.add(Op::ScatterNd, {reshape(pixels, {-1, 1}), updates,
                                                sizes_of(builder, {padded.elements(), planes.elements()}, {updates})});
  Expr y = reshape(transpose(sums, {1, 0}), concatenated(planes, padded), {x});
  for (int64_t axis = 0; axis < rank; ++axis) y = slice(y, axis + 2, pads[axis], pads[axis] + image[axis]);
  return y;
}

Sampling read_sampling(Call& call, bool aligned) {
  const std::string_view mode = call.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const std::string_view padding = call.choice("padding_mode", {"zeros", "border", "reflection"});
  Sampling how;
  if (mode == "nearest") how.kernel = Sampling::Kernel::Nearest;
  if (mode.ends_with("cubic")) how.kernel = Sampling::Kernel::Cubic;
  if (padding == "border") how.outside = Sampling::Outside::Border;
  if (padding == "reflection") how.outside = aligned ? Sampling::Outside::Reflect : Sampling::Outside::Symmetric;
  return how;
}

Expr lower_grid_sample(Call& call) {
  const Expr x = call.input(0), grid = call.input(1);
  const bool aligned = call.flag("align_corners");
  const int64_t count = std::ssize(spatial_axes(x));
  require(grid.rank() == x.rank() && may_equal(grid.dim(-1), count) && may_equal(grid.dim(0), x.dim(0)),
          "a grid {} does not fit the input {}", grid.shape(), x.shape());
  std::vector<Expr> coordinates;
  for (int64_t i = 0; i < count; ++i) {
    const Expr at = squeeze(slice(grid, -1, count - 1 - i, count - i), {-1}), size = cast(dim_of(x, 2 + i), at.dtype());
    coordinates.push_back(aligned ? (at + 1) / 2 * (size - 1) : ((at + 1) * size - 1) / 2);
  }
  return channels_first(sample(channels_last(x), coordinates, read_sampling(call, aligned)));
}

Expr lower_affine_grid(Call& call) {
  const Expr theta = call.input(0);
  const std::vector<Expr> sizes = dims_in(call.input(1));
  const bool aligned = call.flag("align_corners");
  const int64_t count = std::ssize(sizes) - 2;
  require(count > 0 && theta.rank() == 3 && may_equal(theta.shape().part(1, 3), {count, count + 1}),
          "matrices {} do not fit {} sizes", theta.shape(), sizes.size());
  const auto column = [&](int64_t i) { return unsqueeze(squeeze(slice(theta, 2, i, i + 1), {2}), iota(1, 1 + count)); };
  Expr grid = column(count);
  for (int64_t i = 0; i < count; ++i) {
    require<Unsupported>(!aligned || known_dim(sizes[2 + i]) != 1, "align_corners is undefined for a size of 1");
    const Expr size = cast(sizes[2 + i], theta.dtype()), steps = cast(count_to(sizes[2 + i]), theta.dtype());
    const Expr at = (steps * 2 - (size - 1)) / (aligned ? maximum(size - 1, 1) : size);
    grid = grid + column(count - 1 - i) * unsqueeze(at, iota(1, count - i + 1));
  }
  return grid;
}

}  // namespace

Lowerings region_lowerings() {
  return {
      {"AffineGrid", lower_affine_grid, "No align_corners for a size of 1."},
      {"CenterCropPad", lower_center_crop_pad, "A constant shape, and static dimensions along its axes."},
      {"Col2Im", lower_col2im, "Constant shapes of the image and the block."},
      {"GridSample", lower_grid_sample, "Integers only in nearest mode."},
  };
}

}  // namespace circlet::from_onnx
