#include "ir/ops/window.h"

#include <algorithm>

#include "ir/ops/infer/infer.h"

namespace circlet {

Dim Window::placements(const Dim& input, Padding padding) const {
  return ceil_div(padding == Padding::Same ? input : input - reach() + 1, stride);
}

std::array<int64_t, 2> Window::pads(int64_t input, Padding padding) const {
  if (padding == Padding::Valid) return {0, 0};
  const int64_t total = std::max<int64_t>((placements(input, padding).value() - 1) * stride + reach() - input, 0);
  return {total / 2, total - total / 2};
}

bool Window::is_same(const Dim& input, int64_t before, int64_t after) const {
  // At stride 1 the input's dimension does not matter.
  if (!input.is_static() && stride != 1) return false;
  const int64_t length = input.is_static() ? input.value() : 1;
  return before == pads(length, Padding::Same)[0] &&
         placements(length + before + after, Padding::Valid) == placements(length, Padding::Same);
}

std::array<Window, 2> windows_of(const OpView& view) {
  const infer::Operands x = view;
  const bool pools = view.inputs.size() == 1;
  const Ints sizes = pools ? Ints{x[attr::filter_height], x[attr::filter_width]} : x.shape(1, 4).part(1, 3).extents();
  const std::array<Window, 2> windows{Window{sizes[0], x[attr::stride_h], x[attr::dilation_h]},
                                      Window{sizes[1], x[attr::stride_w], x[attr::dilation_w]}};
  for (const Window& window : windows) {
    for (const int64_t length : {window.size, window.stride, window.dilation}) {
      require(length > 0 && std::in_range<int32_t>(length), "a window's size, stride or dilation is {}", length);
    }
  }
  require(x[attr::padding] == Padding::Same || x[attr::padding] == Padding::Valid, "its padding is invalid");
  return windows;
}

bool has_plain_3x3_window(const OpView& view) {
  return std::ranges::all_of(windows_of(view), [](const Window& window) {
    return window.size == 3 && window.stride == 1 && window.dilation == 1;
  });
}

bool is_grouped_convolution(const OpView& view) {
  return view.op == Op::Conv2D && !may_equal(view.inputs[0]->type.shape[3], view.inputs[1]->type.shape[3]);
}

}  // namespace circlet
