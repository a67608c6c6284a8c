// Grids of points in an image. Their coordinates run from -1 to 1, and list the last axis first.
#include "frontend/onnx/builders/dims.h"
#include "frontend/onnx/builders/sampling.h"
#include "frontend/onnx/builders/sliding.h"
#include "frontend/onnx/lowering.h"

namespace circlet::from_onnx {
namespace {

Sampling read_sampling(Call& call, bool aligned) {
  const std::string_view mode = call.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const std::string_view padding = call.choice("padding_mode", {"zeros", "border", "reflection"});
  Sampling how;
  if (mode == "nearest") how.kernel = Sampling::Kernel::Nearest;
  if (mode.ends_with("cubic")) how.kernel = Sampling::Kernel::Cubic;
  if (padding == "border") how.outside = Sampling::Outside::Border;
  if (padding == "reflection") how.outside = aligned ? Sampling::Outside::Reflect : Sampling::Outside::Symmetric;
  return how;
}

Expr lower_grid_sample(Call& call) {
  const Expr x = call.input(0), grid = call.input(1);
  const bool aligned = call.flag("align_corners");
  const int64_t count = std::ssize(spatial_axes(x));
  require(grid.rank() == x.rank() && may_equal(grid.dim(-1), count) && may_equal(grid.dim(0), x.dim(0)),
          "a grid {} does not fit the input {}", grid.shape(), x.shape());
  std::vector<Expr> coordinates;
  for (int64_t i = 0; i < count; ++i) {
    const Expr at = squeeze(slice(grid, -1, count - 1 - i, count - i), {-1}), size = cast(dim_of(x, 2 + i), at.dtype());
    coordinates.push_back(aligned ? (at + 1) / 2 * (size - 1) : ((at + 1) * size - 1) / 2);
  }
  return channels_first(sample(channels_last(x), coordinates, read_sampling(call, aligned)));
}

Expr lower_affine_grid(Call& call) {
  const Expr theta = call.input(0);
  const std::vector<Expr> sizes = dims_in(call.input(1));
  const bool aligned = call.flag("align_corners");
  const int64_t count = std::ssize(sizes) - 2;
  require(count > 0 && theta.rank() == 3 && may_equal(theta.shape().part(1, 3), {count, count + 1}),
          "matrices {} do not fit {} sizes", theta.shape(), sizes.size());
  const auto column = [&](int64_t i) { return unsqueeze(squeeze(slice(theta, 2, i, i + 1), {2}), iota(1, 1 + count)); };
  Expr grid = column(count);
  for (int64_t i = 0; i < count; ++i) {
    require<Unsupported>(!aligned || known_dim(sizes[2 + i]) != 1, "align_corners is undefined for a size of 1");
    const Expr size = cast(sizes[2 + i], theta.dtype()), steps = cast(count_to(sizes[2 + i]), theta.dtype());
    const Expr at = (steps * 2 - (size - 1)) / (aligned ? maximum(size - 1, 1) : size);
    grid = grid + column(count - 1 - i) * unsqueeze(at, iota(1, count - i + 1));
  }
  return grid;
}

}  // namespace

Lowerings grid_lowerings() {
  static constexpr Lowering table[] = {
      {"AffineGrid", lower_affine_grid, "No align_corners for a size of 1."},
      {"GridSample", lower_grid_sample, "Integers only in nearest mode."},
  };
  return table;
}

}  // namespace circlet::from_onnx
