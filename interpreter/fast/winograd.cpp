// A 3x3 convolution by Winograd's method: each tile of 4x4 results takes 36 products for a pair of channels, and not
// 144.

#include <atomic>

#include "interpreter/fast/gemm.h"
#include "interpreter/fast/kernels.h"
#include "ir/ops/window.h"

namespace circlet::fast {
namespace {

constexpr int64_t tile_side = 4, point_count = 36;

/// From [units, 3, 3, channels] to [36, units, channels].
Tensor filters_at_points(const Tensor& filters, ThreadPool& threads) {
  constexpr std::array<std::array<float, 3>, 6> weights{{{1.F / 4, 0, 0},
                                                         {-1.F / 6, -1.F / 6, -1.F / 6},
                                                         {-1.F / 6, 1.F / 6, -1.F / 6},
                                                         {1.F / 24, 1.F / 12, 1.F / 6},
                                                         {1.F / 24, -1.F / 12, 1.F / 6},
                                                         {0, 0, 1}}};
  const int64_t units = filters.extents()[0], channels = filters.extents()[3];
  const TypedTensor<float> taps(filters);
  TypedTensor<float> points(Tensor(DType::F32, {point_count, units, channels}));
  const auto mix = [](const std::array<float, 3>& factors, const float* x, int64_t length, float* y) {
    for (int64_t i = 0; i < length; ++i)
      y[i] = factors[0] * x[i] + factors[1] * x[length + i] + factors[2] * x[2 * length + i];
  };
  threads.split(units, point_count * channels, [&](int64_t first, int64_t last) {
    std::vector<float> row(3 * channels);
    for (int64_t unit = first; unit < last; ++unit) {
      for (int64_t y = 0; y < 6; ++y) {
        mix(weights[y], &taps[unit * 9 * channels], 3 * channels, row.data());
        for (int64_t x = 0; x < 6; ++x)
          mix(weights[x], row.data(), channels, &points[((6 * y + x) * units + unit) * channels]);
      }
    }
  });
  return points;
}

/// The Side x Side pixels from a corner on. Those outside the image are `elsewhere`.
template <int64_t Side, class T>
std::array<T*, Side * Side> pixels_from(const TypedTensor<float>& images, int64_t image, int64_t top, int64_t left,
                                        T* elsewhere) {
  const Ints& extents = images.extents();
  std::array<T*, Side * Side> pixels{};
  for (int64_t i = 0; i < Side * Side; ++i) {
    const int64_t y = top + i / Side, x = left + i % Side;
    const bool is_inside = 0 <= y && y < extents[1] && 0 <= x && x < extents[2];
    pixels[i] = is_inside ? &images[((image * extents[1] + y) * extents[2] + x) * extents[3]] : elsewhere;
  }
  return pixels;
}

/// Nothing if a result is not finite, since an infinity would have become NaN in all of its tile.
std::optional<Tensor> convolve_by_tiles(const KernelCall& call, const PackedMatrices& filters, Clamp clamp,
                                        const Simd& loops, ThreadPool& threads) {
  const TypedTensor<float> x = call.read<float>(0), y = call.make<float>();
  const int64_t channels = x.extents()[3], units = y.extents()[3],
                border = call[attr::padding] == Padding::Same ? 1 : 0;
  const int64_t across = parts_of(y.extents()[2], tile_side), in_image = parts_of(y.extents()[1], tile_side) * across,
                tiles = y.extents()[0] * in_image;
  // A block should stay in the cache, but be tall enough to repay fetching the filters again.
  const int64_t height = parts_of(tiles, parts_of(tiles, std::clamp<int64_t>(channels / 2, 40, 260)));
  // The spare line keeps the 36 planes out of one set of the cache.
  constexpr int64_t spare = 16;
  const int64_t spread_plane = height * channels + spare, product_plane = height * units + spare;
  const TypedTensor<float> spread(call.allocate(DType::F32, {point_count, spread_plane})),
      products(call.allocate(DType::F32, {point_count, product_plane}));
  const std::vector<float> zeros(std::max(channels, units));
  const float* const bias = call.has(2) ? call.operand(2).as<float>().data() : zeros.data();
  const MatrixRows layout(height, channels);

  std::atomic<bool> is_finite = true;
  for (int64_t start = 0; start < tiles && is_finite; start += height) {
    const int64_t count = std::min(height, tiles - start);
    const auto top = [&](int64_t i) { return (start + i) % in_image / across * tile_side; };
    const auto left = [&](int64_t i) { return (start + i) % across * tile_side; };
    threads.split(count, point_count * channels, [&](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i)
        loops.spread_tile(pixels_from<6>(x, (start + i) / in_image, top(i) - border, left(i) - border, zeros.data()),
                          {&spread[i * channels], spread_plane}, channels);
    });
    threads.run(point_count, [&](int64_t point, int64_t) {
      filters.multiply(
          {layout.at(&spread[point * spread_plane]).part(0, count), point, &products[point * product_plane]});
    });
    threads.split(count, point_count * units, [&](int64_t first, int64_t last) {
      std::vector<float> unused(units);
      for (int64_t i = first; i < last; ++i) {
        const auto pixels = pixels_from<tile_side>(y, (start + i) / in_image, top(i), left(i), unused.data());
        if (!loops.collect_tile({&products[i * units], product_plane}, bias, clamp, pixels, units)) is_finite = false;
      }
    });
  }
  return is_finite ? std::optional<Tensor>(y) : std::nullopt;
}

}  // namespace

std::optional<Prepared> winograd_conv(const Node& node, ThreadPool& threads) {
  // Below these, the transforms and the fourfold filters take what the products save.
  constexpr int64_t min_channels = 64, min_pixels = 14 * 14;
  const std::optional<Constant>& weights = node.inputs[1]->constant;
  const std::optional<Clamp> clamp = clamp_of(node);
  const Shape& result = node.output()->type.shape;
  if (!weights || !clamp || !result.is_static() || !has_plain_3x3_window(node.view()) ||
      std::min(weights->extents()[0], weights->extents()[3]) < min_channels ||
      result.part(1, 3).elements().value() < min_pixels)
    return std::nullopt;
  const PackedMatrices filters(filters_at_points(weights->load(), threads), true, nullptr, threads);
  const auto run = [=, &node, &threads, loops = simd()](const KernelCall& call) {
    const std::optional<Tensor> y = convolve_by_tiles(call, filters, *clamp, loops, threads);
    return y ? Tensors{*y} : direct_conv(node, threads)->run(call);
  };
  return Prepared{run, {1}, true};
}

}  // namespace circlet::fast
