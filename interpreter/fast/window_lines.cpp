#include "interpreter/fast/window_lines.h"

namespace circlet::fast {

WindowLines::WindowLines(const OpView& view, const Ints& images, const TypedTensor<float>& y, const Formula& formula)
    : input_(images),
      result_(y.extents()),
      y_(y.data()),
      formula_(formula),
      zeros_(result_[3]),
      windows_(windows_of(view)) {
  for (const size_t axis : {0, 1})
    padding_before_[axis] = windows_[axis].pads(input_[axis + 1], view.attributes[attr::padding])[0];
  const Window& across = windows_[1];
  if (formula.weights && across.dilation == 1) whole_line_ = simd().line_loop(across.size, across.stride);
  if (whole_line_) stretches_.push_back({0, result_[2], 0, across.size, 0});
  for (int64_t index = 0; index < result_[2] && !whole_line_; ++index) {
    const Stretch next = placement_at(index, 1);
    if (index > 0 && next.first_tap == stretches_.back().first_tap && next.taps == stretches_.back().taps) {
      ++stretches_.back().count;
    } else {
      stretches_.push_back(next);
    }
  }
}

WindowLines::Stretch WindowLines::placement_at(int64_t index, size_t axis) const {
  const Window& window = windows_[axis];
  const int64_t edge = index * window.stride - padding_before_[axis];
  const int64_t first = parts_of(std::max<int64_t>(-edge, 0), window.dilation),
                end = std::min(window.size, parts_of(input_[axis + 1] - edge, window.dilation));
  return first < end ? Stretch{index, 1, first, end - first, edge + first * window.dilation}
                     : Stretch{index, 1, 0, 0, 0};
}

std::pair<int64_t, int64_t> WindowLines::read_by(int64_t line) const {
  const int64_t top = line / result_[1] * input_[1], edge = line % result_[1] * windows_[0].stride - padding_before_[0];
  return {top + std::max<int64_t>(edge, 0), top + std::min(edge + windows_[0].reach(), input_[1])};
}

void WindowLines::write(int64_t line, const float* x, int64_t first) const {
  const auto& [down, across] = windows_;
  const int64_t channels = result_[3], line_length = input_[2] * channels;
  const Stretch rows = placement_at(line % result_[1], 0);
  const float* const top =
      rows.taps == 0 ? x : x + (line / result_[1] * input_[1] + rows.position - first) * line_length;
  for (const Stretch& columns : stretches_) {
    const int64_t first_weight = (rows.first_tap * across.size + columns.first_tap) * channels;
    const WindowTask task{.x = {top + columns.position * channels, across.stride * channels},
                          .weights = formula_.weights ? formula_.weights + first_weight : nullptr,
                          .bias = formula_.bias ? formula_.bias : zeros_.data(),
                          .y = y_ + (line * result_[2] + columns.start) * channels,
                          .placements = columns.count,
                          .channels = channels,
                          .down = {rows.taps, down.dilation * line_length, across.size * channels},
                          .across = {columns.taps, across.dilation * channels, channels},
                          .clamp = formula_.clamp};
    whole_line_ ? whole_line_({task, input_[2], padding_before_[1]}) : formula_.loop(task);
  }
}

void WindowLines::write_all(const float* x, ThreadPool& threads) const {
  threads.split(count(), result_[2] * result_[3], [&](int64_t first, int64_t last) {
    for (int64_t line = first; line < last; ++line) write(line, x);
  });
}

}  // namespace circlet::fast
