#include <algorithm>

#include "interpreter/reference/kernels.h"

namespace circlet::reference {
namespace {

/// Two opposite corners, in any order. It is float32 in every mode, since its rounding decides which boxes stay.
struct Box {
  explicit Box(const float* at)
      : top(std::min(at[0], at[2])),
        left(std::min(at[1], at[3])),
        bottom(std::max(at[0], at[2])),
        right(std::max(at[1], at[3])) {}
  float area() const { return (bottom - top) * (right - left); }
  float top, left, bottom, right;
};

float intersection_over_union(const Box& a, const Box& b) {
  if (a.area() <= 0 || b.area() <= 0) return 0;
  const float shared = std::max(std::min(a.bottom, b.bottom) - std::max(a.top, b.top), 0.0F) *
                       std::max(std::min(a.right, b.right) - std::max(a.left, b.left), 0.0F);
  return shared / (a.area() + b.area() - shared);
}

}  // namespace

Tensors non_max_suppression(const KernelCall& call) {
  const TypedTensor<float> boxes = call.read<float>(0), scores = call.read<float>(1);
  const float overlap = call.read<float>(3)[0], least = call.read<float>(4)[0];
  Ints candidates = iota(0, scores.size());
  std::erase_if(candidates, [&](int64_t i) { return !(scores[i] > least); });
  std::ranges::sort(candidates, {}, [&](int64_t i) { return std::pair(-scores[i], i); });

  const TypedTensor<int32_t> selected = call.make<int32_t>(0), count = call.make<int32_t>(1);
  std::fill_n(selected.data(), selected.size(), count[0] = 0);
  for (const int64_t candidate : candidates) {
    if (count[0] == selected.size()) break;
    const auto suppresses = [&](int64_t kept) {
      return intersection_over_union(Box(&boxes[4 * kept]), Box(&boxes[4 * candidate])) >= overlap;
    };
    if (std::none_of(selected.data(), selected.data() + count[0], suppresses))
      selected[count[0]++] = static_cast<int32_t>(candidate);
  }
  return {selected, count};
}

}  // namespace circlet::reference
