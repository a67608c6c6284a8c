// Pools. Circle's own take an image and no dilation; any other runs along one axis after the other.
#include <algorithm>
#include <limits>

#include "frontend/onnx/builders/dims.h"
#include "frontend/onnx/builders/sliding.h"
#include "frontend/onnx/lowering.h"

namespace circlet::from_onnx {
namespace {

/// MAX_POOL_2D returns nothing lower, and ONE's quantizer knows this value for padding. -inf would ruin its scales.
constexpr double below_all = std::numeric_limits<float>::lowest();

struct Pooling {
  /// As the attributes have it.
  Sliding given;
  /// With the padding at the end that the last window needs: ceil_mode adds some.
  Sliding needed;
};

Pooling read_pooling(Call& call, Expr x) {
  const Sliding given = read_sliding(call, x, call.get<Ints>("kernel_shape"));
  const bool rounds_up = call.flag("ceil_mode");
  Sliding needed = given;
  for (int64_t axis = 2; auto& [window, before, after] : needed.axes) {
    const Dim& size = x.dim(axis++);
    require<Unsupported>(std::max(before, after) < window.reach(),
                         "a window that lies wholly on padding is not supported");
    if (given.padding == Padding::Same) continue;
    // No window may start after the input.
    if (rounds_up) after = std::min(after + window.stride, window.reach()) - 1;
    if (!size.is_static()) continue;
    const int64_t slack = size.value() + before + after - window.reach();
    require(slack >= 0, "a window of {} does not fit the input {}", window.reach(), x.shape());
    after = std::max<int64_t>(after - slack % window.stride, 0);
  }
  return {given, needed};
}

bool is_dilated(const Sliding& sliding) {
  return std::ranges::any_of(sliding.axes, [](const Slide& slide) { return slide.window.reach() > slide.window.size; });
}

bool is_native(const Sliding& sliding) { return sliding.axes.size() <= 2 && !is_dilated(sliding); }

/// Whether Circle's pool can slide so with SAME, which leaves the padding out of the windows.
bool slides_as_same(Expr x, const Sliding& sliding) {
  const auto is_same = [&](int64_t axis) {
    const auto& [window, before, after] = sliding.axes[axis - 2];
    return window.is_same(x.dim(axis), before, after);
  };
  return is_native(sliding) && (sliding.padding == Padding::Same || std::ranges::all_of(spatial_axes(x), is_same));
}

Expr pool_image(Op op, Expr x, const Sliding& sliding, double filler = 0) {
  const Sliding plane = sliding.planar();
  const Window &down = plane.axes[0].window, &across = plane.axes[1].window;
  const Attributes attributes{attr::padding(plane.padding), attr::stride_h(down.stride), attr::stride_w(across.stride),
                              attr::filter_height(down.size), attr::filter_width(across.size)};
  return from_image(apply(op, plane.padded(to_image(x), 1, filler), attributes), x.rank());
}

Expr pool_same(Op op, Expr x, Sliding sliding) {
  for (Slide& slide : sliding.axes) slide = {slide.window};
  sliding.padding = Padding::Same;
  return pool_image(op, x, sliding);
}

Expr pool_by_axes(Op op, Expr x, const Sliding& sliding, double filler = 0) {
  x = sliding.padded(x, 2, filler);
  for (int64_t axis = 2; const Slide& slide : sliding.axes) x = combine(op, taps(x, axis++, slide.window));
  return x;
}

double window_elements(const Sliding& sliding) {
  double count = 1;
  for (const Slide& slide : sliding.axes) count *= static_cast<double>(slide.window.size);
  return count;
}

/// The mean of each window, in which the padding counts as zeros.
Expr window_mean(Expr x, const Sliding& valid) {
  return is_native(valid) ? pool_image(Op::AveragePool2D, x, valid)
                          : pool_by_axes(Op::Add, x, valid) / window_elements(valid);
}

Expr lower_average_pool(Call& call) {
  const Expr x = call.input(0);
  const Pooling pooling = read_pooling(call, x);
  const bool counts_pads = call.flag("count_include_pad");
  if (!counts_pads && slides_as_same(x, pooling.needed)) return pool_same(Op::AveragePool2D, x, pooling.needed);

  // The same pool over ones, where the elements count, gives the share of each window that counts.
  const Sliding given = pooling.given.with_explicit_pads(x), needed = pooling.needed.with_explicit_pads(x);
  Sliding counted = needed, uncounted = needed;
  bool all_count = true;
  for (size_t i = 0; i < needed.axes.size(); ++i) {
    Slide &in = counted.axes[i], &out = uncounted.axes[i];
    in = counts_pads ? Slide{.before = in.before, .after = std::min(in.after, given.axes[i].after)} : Slide();
    out = {out.window, out.before - in.before, out.after - in.after};
    all_count = all_count && out.before == 0 && out.after == 0;
  }
  const Expr y = window_mean(x, needed);
  if (all_count) return y;
  // ONNX's own tests count what ceil_mode adds there, and ONNX Runtime does not.
  require<Unsupported>(!counts_pads || !is_dilated(needed),
                       "count_include_pad is ambiguous where ceil_mode takes a dilated window past the padding");
  const Expr ones = broadcast_to(call.builder().scalar(1, x.dtype()), x.shape().with({0, 1}, 1), {x});
  return y * (1 / window_mean(counted.padded(ones, 2, 1), uncounted));
}

Expr window_maximum(Expr x, const Sliding& sliding) {
  if (slides_as_same(x, sliding)) return pool_same(Op::MaxPool2D, x, sliding);
  return is_native(sliding) ? pool_image(Op::MaxPool2D, x, sliding, below_all)
                            : pool_by_axes(Op::Maximum, x, sliding.with_explicit_pads(x), below_all);
}

/// The flat index in x of the first maximum of each window.
Expr window_argmax(Expr x, const Sliding& valid, bool column_major) {
  Ints perm = iota(0, x.rank());
  if (column_major) std::reverse(perm.begin() + 2, perm.end());
  Expr index = positions(x, 0);
  for (int64_t i = 1; i < x.rank(); ++i) index = index * dim_of(x, perm[i]) + positions(x, perm[i]);

  index = valid.padded(index, 2, -1);
  x = valid.padded(maximum(below_all, x), 2, below_all);
  // The last axis goes first, so that a tie falls to the first in row-major order.
  for (int64_t axis = x.rank() - 1; axis >= 2; --axis) {
    const Window& window = valid.axes[axis - 2].window;
    const std::vector<Expr> values = taps(x, axis, window), indices = taps(index, axis, window);
    x = values[0];
    index = indices[0];
    for (size_t i = 1; i < values.size(); ++i) {
      index = select((values[i] > x) | (index < 0), indices[i], index);
      x = maximum(x, values[i]);
    }
  }
  return cast(index, DType::I64);
}

std::vector<Expr> lower_max_pool(Call& call) {
  // The integers that it takes have 8 bits, so float32 holds them.
  const Expr given = call.input(0), x = is_float(given.dtype()) ? given : cast(given, DType::F32);
  const Sliding sliding = read_pooling(call, x).needed;
  const bool column_major = call.flag("storage_order");
  const Expr y = cast(window_maximum(x, sliding), given.dtype());
  if (!call.wants_output(1)) return {y};
  return {y, window_argmax(x, sliding.with_explicit_pads(x), column_major)};
}

/// Windows that do not overlap have different indices, so SCATTER_ND adds nothing up.
Expr lower_max_unpool(Call& call) {
  const Expr x = call.input(0), indices = call.input(1), given_shape = call.optional_input(2);
  require(may_equal(indices.shape(), x.shape()), "indices {} do not fit the input {}", indices.shape(), x.shape());
  Shape shape = x.shape();
  const Sliding sliding = read_windows(call, x, call.get<Ints>("kernel_shape"));
  for (int64_t axis = 2; const auto& [window, before, after] : sliding.axes) {
    require<Unsupported>(window.size <= window.stride || x.dim(axis) == 1, "windows that overlap are not supported");
    shape[axis] = (x.dim(axis) - 1) * window.stride + window.size - before - after;
    ++axis;
  }
  Builder& builder = call.builder();
  const Expr sizes = given_shape ? dim_list(builder, dims_in(given_shape, x)) : sizes_of(builder, shape, {x});
  const Dim count = x.shape().elements();
  const Expr total = combine(Op::Mul, dims_in(sizes, x)), targets = reshape(cast(indices, DType::I32), {count, 1}, {x});
  return builder.add(Op::Reshape, {builder.add(Op::ScatterNd, {targets, reshape(x, {count}), total}), sizes});
}

/// The p-norm, where `total` adds up the elements of each window.
template <class Total>
Expr lp_norm(Call& call, Expr x, const Total& total) {
  const auto p = static_cast<double>(call.integer("p", 2));
  require(p > 0, "p must be positive, but is {}", p);
  return p == 2 ? sqrt(total(square(x))) : pow(total(pow(abs(x), p)), 1 / p);
}

Expr lower_lp_pool(Call& call) {
  const Expr x = call.input(0);
  const Sliding sliding = read_pooling(call, x).needed.with_explicit_pads(x);
  return lp_norm(call, x, [&](Expr powers) { return window_mean(powers, sliding) * window_elements(sliding); });
}

template <Op op>
Expr pool_globally(Expr x) {
  return reduce(op, x, spatial_axes(x));
}

}  // namespace

Lowerings pool_lowerings() {
  return {
      {"AveragePool", lower_average_pool,
       "As MaxPool. No count_include_pad where ceil_mode takes a dilated window past the padding."},
      {"GlobalAveragePool", [](Call& call) { return pool_globally<Op::Mean>(call.input(0)); }},
      {"GlobalLpPool", [](Call& call) { return lp_norm(call, call.input(0), pool_globally<Op::Sum>); }},
      {"GlobalMaxPool", [](Call& call) { return pool_globally<Op::ReduceMax>(call.input(0)); }},
      {"LpPool", lower_lp_pool, "As MaxPool."},
      {"MaxPool", lower_max_pool, "Pads shorter than the window. With a stride, auto_pad may need static dimensions."},
      {"MaxUnpool", lower_max_unpool, "Windows that do not overlap, and indices that do not repeat."},
  };
}

}  // namespace circlet::from_onnx
