#include "interpreter/fast/patches.h"

#include "interpreter/fast/movement.h"
#include "ir/ops/window.h"

namespace circlet::fast {
namespace {

TypedTensor<float> with_border(const KernelCall& call, const Tensor& x, float border, ThreadPool& threads) {
  const std::array<Window, 2> windows = windows_of(call);
  const auto [above, below] = windows[0].pads(x.extents()[1], call[attr::padding]);
  const auto [left, right] = windows[1].pads(x.extents()[2], call[attr::padding]);
  return TypedTensor<float>(padded(x, {0, 0, above, below, left, right, 0, 0}, border, call.memory, threads));
}

}  // namespace

bool ImagePatches::suit(const Node& node) {
  constexpr int64_t widest_border = 128;
  const std::array<Window, 2> windows = windows_of(node.view());
  return node.attributes[attr::padding] == Padding::Valid ||
         std::max(windows[0].reach(), windows[1].reach()) <= widest_border;
}

ImagePatches::ImagePatches(const KernelCall& call, const Tensor& images, float border, ThreadPool& threads)
    : images_(with_border(call, images, border, threads)) {
  const auto [down, across] = windows_of(call);
  const Ints placements = call.result_extents(), strides = strides_of(images_.extents());
  rows_.resize(placements[0] * placements[1] * placements[2]);
  int64_t* row = rows_.data();
  const int64_t width = placements[2], pitch = across.stride * strides[2];
  for (int64_t image = 0; image < placements[0]; ++image) {
    for (int64_t y = 0; y < placements[1]; ++y) {
      const int64_t line = image * strides[0] + y * down.stride * strides[1];
      for (int64_t x = 0; x < width; ++x) *row++ = line + x * pitch;
    }
  }
  const int64_t taps_per_run = across.dilation == 1 ? across.size : 1;
  run_length_ = taps_per_run * images_.extents()[3];
  for (int64_t y = 0; y < down.size; ++y) {
    for (int64_t x = 0; x < across.size; x += taps_per_run) {
      runs_.push_back(y * down.dilation * strides[1] + x * across.dilation * strides[2]);
    }
  }
}

}  // namespace circlet::fast
