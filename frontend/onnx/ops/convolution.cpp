// Convolutions, each between a TRANSPOSE to channels last and one back.
#include "frontend/onnx/lowering.h"
#include "frontend/onnx/sliding.h"

namespace circlet::from_onnx {
namespace {

/// Circle has no grouped convolution, but for one channel a group.
Expr convolve(Expr image, Expr filter, Expr bias, int64_t groups, const Attributes& attributes) {
  Builder& builder = image.builder();
  if (groups > 1 && filter.dim(3) == 1) {
    return builder.add(Op::DepthwiseConv2D, {image, transpose(filter, {3, 1, 2, 0}), bias},
                       attributes.with(attr::depth_multiplier(filter.dim(0).value() / groups)));
  }
  const auto images = split(image, 3, groups), filters = split(filter, 0, groups), biases = split(bias, 0, groups);
  std::vector<Expr> parts;
  for (int64_t i = 0; i < groups; ++i) {
    parts.push_back(builder.add(Op::Conv2D, {images[i], filters[i], biases[i]}, attributes));
  }
  return concat(parts, 3);
}

Expr lower_conv(Call& call) {
  const Expr x = call.input(0), weights = call.input(1);
  const Ints kernel = weights.shape().part(2, weights.rank()).extents();
  require(call.ints("kernel_shape", kernel) == kernel, "kernel_shape is not that of the weights {}", weights.shape());
  const Sliding sliding = read_sliding(call, x, kernel);
  const int64_t groups = call.integer("group", 1), channels = weights.dim(0).value();
  require(groups > 0 && channels % groups == 0 && may_equal(weights.dim(1) * groups, x.dim(1)),
          "weights {} in {} groups do not fit the input {}", weights.shape(), groups, x.shape());
  Expr bias = call.optional_input(2);
  if (!bias) bias = call.builder().filled({channels}, 0, x.dtype());
  const Expr image = pad(to_image(x), sliding.pads);
  return from_image(convolve(image, to_image(weights), bias, groups, sliding.attributes()), x.rank());
}

}  // namespace

Lowerings convolution_lowerings() {
  static constexpr Lowering table[] = {
      {"Conv", lower_conv},
  };
  return table;
}

}  // namespace circlet::from_onnx
