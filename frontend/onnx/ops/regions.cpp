// The operators that cut regions out of images, or put them together.
#include <array>

#include "frontend/onnx/builders/dims.h"
#include "frontend/onnx/builders/indices.h"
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

}  // namespace

Lowerings region_lowerings() {
  static constexpr Lowering table[] = {
      {"CenterCropPad", lower_center_crop_pad, "A constant shape, and static dimensions along its axes."},
      {"Col2Im", lower_col2im, "Constant shapes of the image and the block."},
  };
  return table;
}

}  // namespace circlet::from_onnx
