// A normalization with the channels last: x is [images, pixels, groups, channels of a group], and the statistics run
// over the second and the fourth. An InstanceNorm has one channel in each group.
#include <cmath>

#include "interpreter/fast/norm_operands.h"
#include "interpreter/fast/simd/simd.h"

namespace circlet::fast {
namespace {

struct ImageSizes {
  int64_t images, pixels, groups, group_size;
  /// Those of a scale for each image and channel.
  Ints parameter_extents;
};

std::optional<ImageSizes> image_sizes(const NormOperands& operands) {
  // From the inside out, the axes are normalized and not in turns.
  std::array<int64_t, 4> sizes{1, 1, 1, 1};
  Ints parameter_extents = operands.extents;
  size_t part = 0;
  for (int64_t axis = std::ssize(operands.extents) - 1; axis >= 0; --axis) {
    if (operands.normalized[axis] != (part % 2 == 0)) ++part;
    if (part == sizes.size() || (part == 2 && operands.varying[axis] > 1)) return std::nullopt;
    sizes[part] *= operands.extents[axis];
    if (part == 2) parameter_extents[axis] = 1;
  }
  return ImageSizes{sizes[3], sizes[2], sizes[1], sizes[0], parameter_extents};
}

/// Of some numbers: how many, their mean, and the sum of their squared distances from it.
struct Moments {
  double count = 0, mean = 0, spread = 0;

  void merge(const Moments& other) {
    const double gap = other.mean - mean, share = other.count / (count + other.count);
    spread += other.spread + gap * gap * count * share;
    mean += gap * share;
    count += other.count;
  }
};

class ColumnNorm {
 public:
  ColumnNorm(const NormOperands& operands, const ImageSizes& sizes, ThreadPool& threads)
      : norm_(operands.norm),
        sizes_(sizes),
        threads_(threads),
        scale_(operands.parameter(0, sizes.parameter_extents)),
        shift_(operands.parameter(1, sizes.parameter_extents)),
        sums_(operands.call.allocate(DType::F32, {sizes.images * bands_, 3, channels_})),
        affine_(operands.call.allocate(DType::F32, {sizes.images, 3, channels_})) {}

  void operator()(const float* x, float* y) {
    x_ = x;
    y_ = y;
    const auto each = [&](int64_t count, int64_t size, void (ColumnNorm::*stage)(int64_t)) {
      threads_.split(count, size, [&](int64_t first, int64_t last) {
        for (int64_t i = first; i < last; ++i) (this->*stage)(i);
      });
    };
    each(sizes_.images * bands_, band_pixels_ * channels_, &ColumnNorm::sum_band);
    each(sizes_.images * sizes_.groups, bands_ * sizes_.group_size, &ColumnNorm::settle_group);
    each(sizes_.images * bands_, band_pixels_ * channels_, &ColumnNorm::write_band);
  }

 private:
  int64_t start_of(int64_t band) const {
    return (band / bands_ * sizes_.pixels + band % bands_ * band_pixels_) * channels_;
  }
  int64_t pixels_in(int64_t band) const { return std::min(band_pixels_, sizes_.pixels - band % bands_ * band_pixels_); }
  Rows<float> three_rows(const TypedTensor<float>& table, int64_t index) const {
    return {&table[index * 3 * channels_], channels_};
  }

  /// Twice: about its first pixel, so that an offset never enters a sum, and then about the mean that this gives.
  void sum_band(int64_t band) {
    const Rows<float> rows = three_rows(sums_, band);
    const float* const x = &x_[start_of(band)];
    const int64_t pixels = pixels_in(band);
    ColumnSumTask task{.x = x, .centre = x, .sums = rows[1], .squares = rows[2], .rows = pixels, .length = channels_};
    if (norm_.centred) loops_.sum_columns(task);
    for (int64_t c = 0; c < channels_; ++c)
      rows[0][c] = norm_.centred ? x[c] + rows[1][c] / static_cast<float>(pixels) : 0;
    task.centre = rows[0];
    loops_.sum_columns(task);
  }

  void settle_group(int64_t index) {
    const int64_t image = index / sizes_.groups, first = index % sizes_.groups * sizes_.group_size;
    Moments all;
    for (int64_t band = image * bands_; band < (image + 1) * bands_; ++band) {
      const Rows<float> rows = three_rows(sums_, band);
      const auto count = static_cast<double>(pixels_in(band));
      for (int64_t c = first; c < first + sizes_.group_size; ++c) {
        const double excess = norm_.centred ? rows[1][c] / count : 0;
        all.merge({count, rows[0][c] + excess, rows[2][c] - excess * excess * count});
      }
    }
    const double factor = 1 / std::sqrt(std::max(all.spread / all.count, 0.0) + norm_.epsilon);
    const Rows<float> rows = three_rows(affine_, image);
    for (int64_t c = first; c < first + sizes_.group_size; ++c) {
      const double scale = factor * scale_[image * channels_ + c];
      rows[0][c] = static_cast<float>(all.mean);
      rows[1][c] = static_cast<float>(scale);
      rows[2][c] = static_cast<float>(shift_[image * channels_ + c] - (all.mean - rows[0][c]) * scale);
    }
  }

  void write_band(int64_t band) {
    const Rows<float> rows = three_rows(affine_, band / bands_);
    loops_.affine_columns(
        {&x_[start_of(band)], rows[0], rows[1], rows[2], &y_[start_of(band)], pixels_in(band), channels_});
  }

  Normalization norm_;
  ImageSizes sizes_;
  ThreadPool& threads_;
  Simd loops_ = simd();
  const float* x_ = nullptr;
  float* y_ = nullptr;
  int64_t channels_ = sizes_.groups * sizes_.group_size;
  /// A band stays in the second cache, and is too short for a float32 sum to drift.
  int64_t band_pixels_ = std::clamp<int64_t>((1 << 16) / channels_, 64, 1024);
  int64_t bands_ = parts_of(sizes_.pixels, band_pixels_);
  TypedTensor<float> scale_, shift_;
  /// For each band and channel: a centre, and the sums of the deviations from it and of their squares.
  TypedTensor<float> sums_;
  /// For each image and channel: the centre, scale and shift that give the result.
  TypedTensor<float> affine_;
};

}  // namespace

PlannedNorm plan_columns(const NormOperands& operands, ThreadPool& threads) {
  const std::optional<ImageSizes> sizes = image_sizes(operands);
  return sizes ? ColumnNorm(operands, *sizes, threads) : PlannedNorm();
}

}  // namespace circlet::fast
