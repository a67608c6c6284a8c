// Of onert's float32 kernels, CONV_2D without dilation alone uses every core, and MEAN is quick only over the height
// and width of an image. Each rule needs static shapes: a computed RESHAPE would hide the output shapes from onert.
#include "passes/legalize/onert_optimizations.h"

#include <algorithm>

#include "ir/analysis/cost.h"
#include "ir/ops/window.h"
#include "passes/layout/permutations.h"
#include "passes/legalize/operands.h"

namespace circlet {
namespace {

// Below these, waking the threads and the copies of the RESHAPEs take what a rewrite saves.
constexpr double min_multiplications = 1 << 21;
constexpr int64_t min_averaged_elements = 1 << 14;
/// onert transposes a filter that is not constant in every run, and each matrix of a batch becomes a node.
constexpr double min_multiplications_of_a_matrix = 1 << 24;
constexpr int64_t min_rows_of_a_matrix = 256, max_matrices = 64;
/// Each tap becomes a node.
constexpr int64_t max_taps = 49;

bool is_static_float(const Value& result) {
  const auto is_static = [](const Value* value) { return !value || value->type.shape.is_static(); };
  const Node& node = *result.producer;
  return result.type.dtype == DType::F32 && !node.is_quantized() && is_static(&result) &&
         std::ranges::all_of(node.inputs, is_static);
}

int64_t element_count(Expr x) { return x.shape().elements().value(); }

double multiplications(const Match& m) {
  return static_cast<double>(multiply_add_loops(m.root().view(), m.result().shape()).elements().value());
}

Rewrite fully_connected_by_conv(const Match& m) {
  const Expr x = m.input(0), weights = m.input(1);
  const Dim& depth = weights.dim(1);
  // A table that GATHER reads too would be stored twice.
  const auto multiplies = [](const Use& use) { return use.node->op == Op::FullyConnected; };
  if (!weights.is_constant() || !std::ranges::all_of(weights.value()->uses, multiplies)) return {};
  if (multiplications(m) < min_multiplications) return {};
  const int64_t rows = element_count(x) / depth.value();
  if (rows == 1 || weights.dim(0) == 1) return {};
  return as_result(m, pointwise_conv(m, reshape(x, {1, 1, rows, depth}), weights, m.input(2)));
}

Rewrite batch_matmul_by_convs(const Match& m) {
  const Attributes& flags = m.root().attributes;
  const int64_t rows = m.result().dim(-2).value(), columns = m.result().dim(-1).value();
  const int64_t depth = m.input(0).dim(flags[attr::adjoint_lhs] ? -2 : -1).value();
  if (rows < min_rows_of_a_matrix || columns < 2) return {};
  const int64_t matrices = element_count(m.result()) / rows / columns;
  if (matrices < 1 || matrices > max_matrices) return {};
  if (multiplications(m) < min_multiplications_of_a_matrix * static_cast<double>(matrices)) return {};
  const bool broadcasts =
      element_count(m.input(0)) / depth != matrices * rows || element_count(m.input(1)) / depth != matrices * columns;
  if (broadcasts) return {};

  const Expr lhs = transposed_if(flags[attr::adjoint_lhs], m.input(0));
  const Expr rhs = transposed_if(!flags[attr::adjoint_rhs], m.input(1));
  std::vector<Expr> images = split(reshape(lhs, {matrices, 1, rows, depth}), 0, matrices);
  const std::vector<Expr> filters = split(reshape(rhs, {matrices * columns, 1, 1, depth}), 0, matrices);
  for (int64_t i = 0; i < matrices; ++i) images[i] = pointwise_conv(m, images[i], filters[i]);
  return as_result(m, concat(images, 0));
}

/// What each tap of the filter sees of the image, side by side as channels.
Rewrite dilated_conv_by_taps(const Match& m) {
  const auto [down, across] = windows_of(m.root().view());
  const Expr x = m.input(0), y = m.result();
  const int64_t taps = down.size * across.size;
  if ((down.dilation == 1 && across.dilation == 1) || taps > max_taps || m.input(1).dim(3) != x.dim(3)) return {};
  if (multiplications(m) < min_multiplications) return {};
  const auto [top, bottom] = down.pads(x.dim(1).value(), m.root().attributes[attr::padding]);
  const auto [left, right] = across.pads(x.dim(2).value(), m.root().attributes[attr::padding]);
  const Expr padded = pad(x, {0, 0, top, bottom, left, right, 0, 0});
  const auto seen_by = [&](Expr image, int64_t axis, const Window& window, int64_t tap) {
    const int64_t first = tap * window.dilation;
    return slice(image, axis, first, first + (y.dim(axis).value() - 1) * window.stride + 1, window.stride);
  };
  std::vector<Expr> views;
  for (int64_t row = 0; row < down.size; ++row) {
    const Expr band = seen_by(padded, 1, down, row);
    for (int64_t column = 0; column < across.size; ++column) views.push_back(seen_by(band, 2, across, column));
  }
  return pointwise_conv(m, concat(views, 3), m.input(1), m.input(2));
}

/// Takes the first neighbouring axes as an image's width. A mean over any others follows, on far fewer elements.
Rewrite mean_over_an_image(const Match& m) {
  const Expr x = m.input(0);
  Ints axes = axes_of(m);
  if (element_count(x) < min_averaged_elements || (x.rank() == 4 && axes == Ints{1, 2})) return {};
  std::erase_if(axes, [&](int64_t axis) { return x.dim(axis) == 1; });
  if (axes.empty()) return {};
  int64_t end = axes[0];
  while (contains(axes, end)) ++end;
  const Shape& shape = x.shape();
  const Shape image{shape.part(0, axes[0]).elements(), 1, shape.part(axes[0], end).elements(),
                    shape.part(end, x.rank()).elements()};
  const Expr partial = reshape(mean(reshape(x, image), {1, 2}), shape.with(iota(axes[0], end), 1));
  std::erase_if(axes, [&](int64_t axis) { return axis < end; });
  return as_result(m, axes.empty() ? partial : mean(partial, axes));
}

}  // namespace

Rules onert_optimizations() {
  const auto static_op = [](Op op) { return m_any_op({op}).where(is_static_float); };
  return {
      {"fully_connected_by_conv", static_op(Op::FullyConnected), fully_connected_by_conv},
      {"batch_matmul_by_convs", static_op(Op::BatchMatMul), batch_matmul_by_convs},
      {"dilated_conv_by_taps", static_op(Op::Conv2D), dilated_conv_by_taps},
      {"mean_over_an_image", static_op(Op::Mean), mean_over_an_image},
  };
}

}  // namespace circlet
