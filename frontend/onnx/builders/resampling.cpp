#include "frontend/onnx/builders/resampling.h"

#include <algorithm>
#include <cmath>

#include "frontend/onnx/builders/dims.h"
#include "frontend/onnx/builders/sampling.h"
#include "frontend/onnx/builders/sliding.h"

namespace circlet::from_onnx {
namespace {

Expr rounded_up(Expr x) { return -floor(-x); }

/// A vector in the shape in which it runs along that axis of x.
Expr running_along(Expr vector, Expr x, int64_t axis) { return unsqueeze(vector, iota(1, x.rank() - axis)); }

bool is_all_zero(Expr x) {
  return x.is_constant() && std::ranges::all_of(x.tensor().to_doubles(), [](double value) { return value == 0; });
}

Expr interpolate(Expr x, const ResizedAxis& resized, const Resampling& how) {
  require<Unsupported>(is_float(x.dtype()), "{} interpolation of {} is not supported", how.mode, x.dtype());
  const bool cubic = how.mode == "cubic";
  // Against aliasing, the kernel widens by as much as the axis shrinks.
  require<Unsupported>(!how.antialias || resized.scale.is_constant(), "antialias needs a constant scale");
  const double narrowing = how.antialias ? std::min(resized.scale.scalar(), 1.0) : 1;
  const double radius = std::ceil((cubic ? 2 : 1) / narrowing);
  require<Unsupported>(2 * radius <= max_taps, "antialiasing at a scale of {} is not supported", narrowing);

  const Expr at = how.coordinates(resized), base = floor(at);
  std::vector<Expr> sources, weights;
  for (auto offset = static_cast<int64_t>(1 - radius); offset <= static_cast<int64_t>(radius); ++offset) {
    const Expr source = base + static_cast<double>(offset), distance = abs(source - at) * narrowing;
    Expr weight = cubic ? cubic_weight(distance, how.cubic_coefficient) : linear_weight(distance);
    if (how.exclude_outside) weight = select(lies_within(source, resized.from), weight, 0);
    if (offset != 0 && is_all_zero(weight)) continue;
    sources.push_back(index_within(source, resized.from));
    weights.push_back(weight);
  }
  const Expr total = how.antialias || how.exclude_outside ? combine(Op::Add, weights) : Expr();
  std::vector<Expr> terms;
  for (size_t i = 0; i < sources.size(); ++i) {
    const Expr weight = cast(total ? weights[i] / total : weights[i], x.dtype());
    terms.push_back(gather(x, sources[i], resized.axis) * running_along(weight, x, resized.axis));
  }
  return combine(Op::Add, terms);
}

}  // namespace

Expr ResizedAxis::steps() const { return cast(count_to(size), DType::F32); }

Expr Resampling::coordinates(const ResizedAxis& resized) const {
  const Expr i = resized.steps(), from = resized.from, to = resized.to, scale = resized.scale;
  if (transformation == "asymmetric") return i / scale;
  if (transformation == "tf_half_pixel_for_nn") return (i + 0.5) / scale;
  if (transformation == "align_corners") return i * (from - 1) / maximum(to - 1, 1);
  if (crops()) {
    const Expr spread =
        resized.start * (from - 1) + i * (resized.end - resized.start) * (from - 1) / maximum(to - 1, 1);
    return select(to > 1, spread, (resized.start + resized.end) * 0.5 * (from - 1));
  }
  const Expr centres = (i + 0.5) / scale;
  if (transformation == "half_pixel_symmetric") return from / 2 * (1 - to / (scale * from)) + centres - 0.5;
  return transformation == "pytorch_half_pixel" ? select(to > 1, centres - 0.5, 0) : centres - 0.5;
}

Expr Resampling::nearest(const ResizedAxis& resized) const {
  const Expr at = coordinates(resized);
  const auto rounded = [&] {
    if (rounding == "floor") return floor(at);
    if (rounding == "ceil") return rounded_up(at);
    if (rounding == "round_prefer_floor") return rounded_up(at - 0.5);
    if (rounding == "round_prefer_ceil") return floor(at + 0.5);
    return select(resized.scale < 1, rounded_up(at), floor(at));
  };
  return index_within(rounded(), resized.from);
}

Expr Resampling::along(Expr x, const ResizedAxis& resized) const {
  const Expr y = mode == "nearest" ? gather(x, nearest(resized), resized.axis) : interpolate(x, resized, *this);
  if (!crops()) return y;
  return select(running_along(lies_within(coordinates(resized), resized.from), x, resized.axis), y, extrapolation);
}

}  // namespace circlet::from_onnx
