#include "frontend/onnx/sliding.h"

namespace circlet::from_onnx {

Attributes Sliding::attributes() const {
  return {attr::padding(padding), attr::stride_h(down.stride), attr::stride_w(across.stride),
          attr::dilation_h(down.dilation), attr::dilation_w(across.dilation)};
}

Sliding read_sliding(Call& call, Expr x, const Ints& kernel) {
  const size_t count = kernel.size();
  require(x.shape().size() == count + 2, "a kernel {} does not fit the input {}", kernel, x.shape());
  require<Unsupported>(count == 1 || count == 2, "a window over {} axes is not supported", count);
  const Ints strides = call.ints("strides", Ints(count, 1)), dilations = call.ints("dilations", Ints(count, 1));
  const Ints pads = call.ints("pads", Ints(2 * count, 0));
  const std::string_view auto_pad = call.choice("auto_pad", {"NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"});
  require(strides.size() == count && dilations.size() == count && pads.size() == 2 * count,
          "strides {}, dilations {} and pads {} do not all fit a kernel {}", strides, dilations, pads, kernel);
  for (const int64_t length : joined(joined(kernel, strides), dilations)) {
    require(length > 0 && std::in_range<int32_t>(length), "a window's size, stride or dilation is {}", length);
  }
  require(auto_pad == "NOTSET" || auto_pad.empty() || pads == Ints(2 * count, 0), "it has both pads and auto_pad");

  Sliding sliding{.padding = auto_pad == "SAME_UPPER" ? Padding::Same : Padding::Valid};
  for (size_t i = 0; i < count; ++i) {
    const size_t axis = 3 - count + i;
    const Window window = (axis == 1 ? sliding.down : sliding.across) = {kernel[i], strides[i], dilations[i]};
    std::array<int64_t, 2> around{pads[i], pads[count + i]};
    if (auto_pad == "SAME_LOWER") {
      // At stride 1 the size does not matter, so it may be unknown.
      around = window.pads(window.stride == 1 ? 1 : x.shape()[2 + i].value(), Padding::Same);
      std::ranges::reverse(around);
    }
    std::ranges::copy(around, &sliding.pads[2 * axis]);
  }
  return sliding;
}

Expr to_image(Expr x) { return transpose(x.rank() == 3 ? unsqueeze(x, {2}) : x, {0, 2, 3, 1}); }

Expr from_image(Expr image, int64_t rank) {
  const Expr y = transpose(image, {0, 3, 1, 2});
  return rank == 3 ? squeeze(y, {2}) : y;
}

}  // namespace circlet::from_onnx
