// A normalization over the last axes: LayerNorm, RMSNorm, and those with the channels first.
#include "interpreter/fast/blocks.h"
#include "interpreter/fast/norm_operands.h"

namespace circlet::fast {

PlannedNorm plan_rows(const NormOperands& operands, ThreadPool& threads) {
  if (!std::ranges::is_sorted(operands.normalized)) return {};
  const Ints& extents = operands.extents;
  const int64_t rank = std::ssize(extents), outer_rank = std::ranges::count(operands.normalized, false);
  const Ints outer(extents.begin(), extents.begin() + outer_rank);

  // The parameters span a row, but for its last axes if they do not vary there.
  constexpr int64_t shortest_piece = 64;
  Ints spanned = operands.varying;
  int64_t piece = 1, axis = rank - 1;
  for (; axis >= outer_rank && spanned[axis] == 1; --axis) piece *= extents[axis];
  if (piece < shortest_piece && axis >= outer_rank) piece = 1, axis = rank - 1;
  for (; axis >= outer_rank; --axis) spanned[axis] = extents[axis];

  const TypedTensor<float> scale = operands.parameter(0, spanned), shift = operands.parameter(1, spanned);
  auto axes = reference::merged_axes(outer, {strides_of(extents), reference::broadcast_strides(spanned, rank)});
  const int64_t length = product(extents) / product(outer);
  axes.insert(axes.begin(), {length});
  // A block costs two rows more than it has, so a thread gets few.
  const int64_t blocks = threads.size() == 1 ? 1 : 4 * threads.size();
  constexpr int64_t near_elements = 1 << 19;
  const int64_t rows = std::max(parts_of(elements_per_task, length), parts_of(axes[1].extent, blocks));
  const bool is_far = product(extents) > near_elements;
  return [=, &threads, norm = operands.norm, loops = simd()](const float* x, float* y) {
    for_each_block(axes, rows, length, threads, [&](const Block& block) {
      loops.normalize_rows({.x = block.in(0, x),
                            .scale = block.in(1, scale.data()),
                            .shift = block.in(1, shift.data()),
                            .y = block.in(0, y),
                            .rows = block.rows.extent,
                            .length = length,
                            .piece = piece,
                            .epsilon = norm.epsilon,
                            .centred = norm.centred,
                            .is_far = is_far});
    });
  };
}

}  // namespace circlet::fast
