#include "frontend/onnx/builders/sampling.h"

#include <utility>

#include "frontend/onnx/builders/dims.h"
#include "frontend/onnx/builders/sliding.h"

namespace circlet::from_onnx {
namespace {

/// An element that each point reads, and how much it counts. No weight means 1.
struct Neighbour {
  Expr index, weight;
};

Expr weight_product(Expr a, Expr b) {
  if (a && b) return a * b;
  return a ? a : b;
}

Neighbour brought_inside(const Neighbour& neighbour, Expr size, Sampling::Outside outside) {
  using enum Sampling::Outside;
  const auto [at, weight] = neighbour;
  if (outside == Border) return {index_within(at, size), weight};
  if (outside == Zeros) {
    const Expr inside = lies_within(at, size);
    return {index_within(at, size), weight ? select(inside, weight, 0) : cast(inside, at.dtype())};
  }
  return {index_within(reflected(at, size, outside == Reflect ? MirrorMode::Reflect : MirrorMode::Symmetric), size),
          weight};
}

std::vector<Neighbour> neighbours_of(Expr at, Sampling::Kernel kernel) {
  if (kernel == Sampling::Kernel::Nearest) return {{apply(Op::Round, at), {}}};
  const Expr base = floor(at), beyond = at - base;
  if (kernel == Sampling::Kernel::Linear) return {{base, 1 - beyond}, {base + 1, beyond}};
  std::vector<Neighbour> neighbours;
  for (const double offset : {-1, 0, 1, 2})
    neighbours.push_back({base + offset, cubic_weight(abs(beyond - offset), -0.75F)});
  return neighbours;
}

}  // namespace

Expr lies_within(Expr at, Expr size) { return (at >= 0) & (at <= size - 1); }

Expr index_within(Expr at, Expr size) { return cast(minimum(maximum(at, 0), size - 1), DType::I32); }

Expr reflected(Expr at, Expr size, MirrorMode mode) {
  const bool repeats_ends = mode == MirrorMode::Symmetric;
  const Expr period = repeats_ends ? size * 2 : maximum(size * 2 - 2, 1), phase = apply(Op::FloorMod, at, period);
  return minimum(phase, (repeats_ends ? period - 1 : period) - phase);
}

Expr linear_weight(Expr distance) { return relu(1 - distance); }

Expr cubic_weight(Expr distance, float a) {
  const Expr d = minimum(distance, 2);
  const Expr inner = (d * (a + 2) - (a + 3)) * square(d) + 1, outer = (d - 1) * square(d - 2) * a;
  return select(d <= 1, inner, outer);
}

Expr sample(Expr image, const std::vector<Expr>& coordinates, const Sampling& how) {
  require<Unsupported>(is_float(image.dtype()) || how.kernel == Sampling::Kernel::Nearest,
                       "interpolation of {} is not supported", image.dtype());
  // The corners of the cell around each point, as indices into the pixels of the whole batch.
  std::vector<Neighbour> corners{{positions(coordinates[0], 0), {}}};
  for (int64_t axis = 1; const Expr at : coordinates) {
    const Expr size = dim_of(image, axis++);
    std::vector<Neighbour> extended;
    for (const Neighbour& neighbour : neighbours_of(at, how.kernel)) {
      const auto [index, weight] = brought_inside(neighbour, cast(size, at.dtype()), how.outside);
      for (const Neighbour& corner : corners)
        extended.push_back({corner.index * size + index, weight_product(corner.weight, weight)});
    }
    corners = std::move(extended);
    require<Unsupported>(std::ssize(corners) <= max_taps, "sampling along {} axes is not supported",
                         coordinates.size());
  }
  const Expr pixels = reshape(image, {image.shape().part(0, image.rank() - 1).elements(), image.dim(-1)});
  std::vector<Expr> terms;
  for (const auto& [index, weight] : corners) {
    const Expr values = gather(pixels, index, 0);
    terms.push_back(weight ? values * cast(unsqueeze(weight, {-1}), image.dtype()) : values);
  }
  return combine(Op::Add, terms);
}

}  // namespace circlet::from_onnx
