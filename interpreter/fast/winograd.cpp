// A 3x3 convolution by Winograd's method: each tile of 4x4 results takes 36 products for a pair of channels, and not
// 144.

#include "interpreter/fast/winograd.h"

#include <atomic>

#include "interpreter/fast/kernels.h"
#include "interpreter/fast/movement.h"
#include "ir/ops/window.h"

namespace circlet::fast {
namespace {

constexpr int64_t tile_side = 4, point_count = 36;

/// From [units, 3, 3, channels] to [36, units, channels]. With a `scale` of 24 along each axis, integers stay integers.
Tensor filters_at_points(const Tensor& filters, float scale, ThreadPool& threads) {
  std::array<std::array<float, 3>, 6> weights{{{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4}, {1, 2, 4}, {1, -2, 4}, {0, 0, 6}}};
  for (std::array<float, 3>& row : weights) {
    for (float& weight : row) weight = weight * scale / 24;
  }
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
std::array<T*, Side * Side> pixels_from(const Tensor& images, int64_t image, int64_t top, int64_t left, T* elsewhere) {
  const Ints& extents = images.extents();
  auto* const words = reinterpret_cast<float*>(images.bytes().data());
  std::array<T*, Side * Side> pixels{};
  for (int64_t i = 0; i < Side * Side; ++i) {
    const int64_t y = top + i / Side, x = left + i % Side;
    const bool is_inside = 0 <= y && y < extents[1] && 0 <= x && x < extents[2];
    pixels[i] =
        is_inside ? reinterpret_cast<T*>(words + ((image * extents[1] + y) * extents[2] + x) * extents[3]) : elsewhere;
  }
  return pixels;
}

/// Each word of x holds one float or two int16. `spread` is one of Simd's, and `collect(points, pixels)` calls one.
template <class Data, class Sum, class Spread, class Collect>
Tensor convolve_by_tiles(const KernelCall& call, const Tensor& x, const PackedMatrices& filters, Spread spread,
                         Collect collect, ThreadPool& threads) {
  constexpr int64_t in_word = std::is_same_v<Data, float> ? 1 : 2;
  const Tensor y = call.make<Sum>();
  const int64_t words = x.extents()[3], units = y.extents()[3], border = call[attr::padding] == Padding::Same ? 1 : 0;
  const int64_t across = parts_of(y.extents()[2], tile_side), in_image = parts_of(y.extents()[1], tile_side) * across,
                tiles = y.extents()[0] * in_image;
  // A block should stay in the cache, but be tall enough to repay fetching the filters again.
  const int64_t height = parts_of(tiles, parts_of(tiles, std::clamp<int64_t>(words * in_word / 2, 40, 260)));
  // The spare line keeps the 36 planes out of one set of the cache.
  constexpr int64_t spare = 16;
  const int64_t point_plane = height * words + spare, product_plane = height * units + spare;
  const TypedTensor<float> points(call.allocate(DType::F32, {point_count, point_plane})),
      products(call.allocate(DType::F32, {point_count, product_plane}));
  const std::vector<Data> zeros(words * in_word);
  const MatrixRows layout(height, words);

  for (int64_t start = 0; start < tiles; start += height) {
    const int64_t count = std::min(height, tiles - start);
    const auto top = [&](int64_t i) { return (start + i) % in_image / across * tile_side; };
    const auto left = [&](int64_t i) { return (start + i) % across * tile_side; };
    threads.split(count, point_count * words, [&](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i)
        spread(pixels_from<6>(x, (start + i) / in_image, top(i) - border, left(i) - border, zeros.data()),
               {reinterpret_cast<Data*>(&points[i * words]), point_plane * in_word}, words * in_word);
    });
    threads.run(point_count, [&](int64_t point, int64_t) {
      filters.multiply({.a = layout.at(&points[point * point_plane]).part(0, count),
                        .matrix = point,
                        .y = &products[point * product_plane],
                        .has_pairs = in_word == 2});
    });
    threads.split(count, point_count * units, [&](int64_t first, int64_t last) {
      std::vector<Sum> unused(units);
      for (int64_t i = first; i < last; ++i) {
        collect(Rows<const Sum>{reinterpret_cast<const Sum*>(&products[i * units]), product_plane},
                pixels_from<tile_side>(y, (start + i) / in_image, top(i), left(i), unused.data()));
      }
    });
  }
  return y;
}

/// With fewer channels or pixels, the transforms and the larger filters take what the products save.
bool repays_tiles(const Node& node, int64_t min_pixels) {
  constexpr int64_t min_channels = 64;
  const Shape &weights = node.inputs[1]->type.shape, &result = node.output()->type.shape;
  return node.op == Op::Conv2D && node.inputs[1]->constant && result.is_static() && has_plain_3x3_window(node.view()) &&
         std::min(weights[0].value(), weights[3].value()) >= min_channels &&
         result.part(1, 3).elements().value() >= min_pixels;
}

}  // namespace

std::optional<Prepared> winograd_conv(const Node& node, ThreadPool& threads) {
  const std::optional<Clamp> clamp = clamp_of(node);
  if (!clamp || !repays_tiles(node, 14 * 14)) return std::nullopt;
  const PackedMatrices filters(filters_at_points(node.inputs[1]->constant->load(), 1, threads), true, nullptr, threads);
  const auto run = [=, &node, &threads, loops = simd(),
                    zeros = std::vector<float>(filters.columns())](const KernelCall& call) {
    const float* const bias = call.has(2) ? call.operand(2).as<float>().data() : zeros.data();
    std::atomic<bool> is_finite = true;
    const auto collect = [&](Rows<const float> points, const auto& pixels) {
      if (!loops.collect_tile(points, bias, *clamp, pixels, filters.columns())) is_finite = false;
    };
    const Tensor y =
        convolve_by_tiles<float, float>(call, call.operand(0), filters, loops.spread_tile, collect, threads);
    // An infinity has become NaN in all of its tile.
    return is_finite ? Tensors{y} : direct_conv(node, threads)->run(call);
  };
  return Prepared{run, {1}, true};
}

std::optional<IntegerWinograd> IntegerWinograd::of(const Node& node, const std::function<Tensor()>& filters,
                                                   ThreadPool& threads) {
  // Where four bytes are multiplied at once, pairs save only half.
  if (!repays_tiles(node, simd().multiply_quads ? 20 * 20 : 14 * 14)) return std::nullopt;
  const TypedTensor<float> taps(filters());
  const int64_t units = taps.extents()[0], channels = taps.extents()[3], depth = 9 * channels;
  if (units % widest_vector != 0 || channels % 2 != 0) return std::nullopt;
  // Pixels of 9 bits grow 100 times at most, and weights 144 times. Of a sum, 26 bits are recovered.
  constexpr float max_weight = 227, max_total = (1 << 25) / 256.0F;
  for (int64_t unit = 0; unit < units; ++unit) {
    float total = 0;
    for (const float weight : taps.as<float>().subspan(unit * depth, depth)) {
      total += std::abs(weight);
      if (std::abs(weight) > max_weight || total > max_total) return std::nullopt;
    }
  }
  const Tensor points = filters_at_points(taps, 24, threads).converted(DType::I16);
  const Tensor pairs = reinterpreted(points, DType::F32, {point_count, units, channels / 2});
  return IntegerWinograd({pairs, true, nullptr, threads});
}

Tensor IntegerWinograd::sums(const KernelCall& call, const Tensor& pairs, const int32_t* bias,
                             ThreadPool& threads) const {
  const Simd loops = simd();
  const auto collect = [&](Rows<const int32_t> points, const auto& pixels) {
    loops.collect_integer_tile(points, bias, pixels, filters_.columns());
  };
  return convolve_by_tiles<int16_t, int32_t>(call, pairs, filters_, loops.spread_integer_tile, collect, threads);
}

}  // namespace circlet::fast
