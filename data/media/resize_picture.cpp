#include <zimg.h>

#include <algorithm>
#include <cmath>

#include "data/media/picture.h"

namespace circlet {
namespace {

/// One channel, with each row aligned as zimg needs it.
struct Plane {
  Plane(int64_t rows, int64_t columns)
      : rows(rows), columns(columns), stride((columns + 63) / 64 * 64), bytes(DType::U8, {rows, stride}) {}

  uint8_t* row(int64_t y) const { return bytes.as<uint8_t>().data() + y * stride; }

  int64_t rows, columns, stride;
  Tensor bytes;
};

/// Along one axis: `length` pixels of the picture from `start` on become `count` pixels of the input from `first` on.
struct Placement {
  double start, length;
  int64_t first, count;
};

/// For the rows and the columns. Sizes and offsets are rounded down, as in torchvision and Transformers.
std::array<Placement, 2> placements(const std::array<int64_t, 2>& picture, const std::array<int64_t, 2>& input,
                                    const Resizing& resizing) {
  const auto ratio = [&](size_t i) {
    return static_cast<double>(input.at(i)) / resizing.crop_fraction / static_cast<double>(picture.at(i));
  };
  const auto along = [&](size_t i) -> Placement {
    const auto whole = static_cast<double>(picture.at(i)), wanted = static_cast<double>(input.at(i));
    if (resizing.mode == Resizing::Mode::Letterbox) {
      const int64_t count = std::clamp<int64_t>(std::llround(whole * std::min(ratio(0), ratio(1))), 1, input.at(i));
      return {0, whole, (input.at(i) - count) / 2, count};
    }
    const double scale = resizing.mode == Resizing::Mode::Crop ? std::max(ratio(0), ratio(1)) : ratio(i);
    const double resized = std::max(std::floor(whole * scale + 1e-6), wanted);
    return {std::floor((resized - wanted) / 2) * whole / resized, wanted * whole / resized, 0, input.at(i)};
  };
  return {along(0), along(1)};
}

/// The sum of the colours with these weights, which add up to 65536.
Plane upright_plane(const Picture& picture, const std::array<int, 3>& weights) {
  const int64_t rows = picture.pixels.extents()[0], columns = picture.pixels.extents()[1];
  const int turn = picture.orientation;
  const bool swaps = turn > 4, flips_columns = turn == 2 || turn == 3 || turn == 7 || turn == 8,
             flips_rows = turn == 3 || turn == 4 || turn == 6 || turn == 7;
  const int64_t down = (flips_rows ? -3 : 3) * columns, right = flips_columns ? -3 : 3;
  const uint8_t* const corner = picture.pixels.as<uint8_t>().data() + (flips_rows ? 3 * (rows - 1) * columns : 0) +
                                (flips_columns ? 3 * (columns - 1) : 0);
  Plane plane(swaps ? columns : rows, swaps ? rows : columns);
  for (int64_t y = 0; y < plane.rows; ++y) {
    uint8_t* const row = plane.row(y);
    for (int64_t x = 0; x < plane.columns; ++x) {
      const uint8_t* const rgb = corner + (swaps ? x * down + y * right : y * down + x * right);
      row[x] = (weights[0] * rgb[0] + weights[1] * rgb[1] + weights[2] * rgb[2] + 32768) >> 16;
    }
  }
  return plane;
}

zimg_image_format format_of(const Plane& plane) {
  zimg_image_format format;
  zimg_image_format_default(&format, ZIMG_API_VERSION);
  format.height = plane.rows, format.width = plane.columns;
  format.pixel_type = ZIMG_PIXEL_BYTE, format.pixel_range = ZIMG_RANGE_FULL;
  return format;
}

/// zimg widens its filter as it shrinks, which is the antialiasing. Its cubic filter is Pillow's.
Plane resampled(const Plane& from, const Placement& rows, const Placement& columns, bool is_bicubic) {
  const auto check = [](bool has_worked) {
    std::array<char, 256> cause{};
    if (!has_worked) zimg_get_last_error(cause.data(), cause.size());
    require(has_worked, "cannot resize the picture: {}", cause.data());
  };
  Plane to(rows.count, columns.count);
  zimg_image_format from_format = format_of(from);
  const zimg_image_format to_format = format_of(to);
  from_format.active_region = {columns.start, rows.start, columns.length, rows.length};
  zimg_graph_builder_params parameters;
  zimg_graph_builder_params_default(&parameters, ZIMG_API_VERSION);
  parameters.resample_filter = is_bicubic ? ZIMG_RESIZE_BICUBIC : ZIMG_RESIZE_BILINEAR;
  const std::unique_ptr<zimg_filter_graph, void (*)(zimg_filter_graph*)> filter(
      zimg_filter_graph_build(&from_format, &to_format, &parameters), zimg_filter_graph_free);
  size_t scratch_size = 0;
  check(filter && zimg_filter_graph_get_tmp_size(filter.get(), &scratch_size) == ZIMG_ERROR_SUCCESS);
  const Tensor scratch(DType::U8, {static_cast<int64_t>(scratch_size)});
  const zimg_image_buffer_const source{ZIMG_API_VERSION, {{from.row(0), from.stride, ZIMG_BUFFER_MAX}}};
  const zimg_image_buffer result{ZIMG_API_VERSION, {{to.row(0), to.stride, ZIMG_BUFFER_MAX}}};
  check(zimg_filter_graph_process(filter.get(), &source, &result, scratch.bytes().data(), nullptr, nullptr, nullptr,
                                  nullptr) == ZIMG_ERROR_SUCCESS);
  return to;
}

}  // namespace

Tensor resized_picture(const Picture& picture, const Ints& extents, int64_t channel_axis, const Resizing& resizing) {
  // The grey with which YOLO is trained, and the luma of ITU-R BT.601.
  constexpr int letterbox = 114;
  constexpr std::array luma{19595, 38470, 7471};
  const bool is_planar = channel_axis == 1;
  const int64_t channels = extents[channel_axis], height = extents[is_planar ? 2 : 1],
                width = extents[is_planar ? 3 : 2];
  Tensor result = Tensor::filled(DType::U8, extents, letterbox);
  const std::span<uint8_t> pixels = result.as<uint8_t>();
  for (int64_t c = 0; c < channels && result.size() > 0; ++c) {
    std::array<int, 3> colour{};
    colour.at(c) = 1 << 16;
    const Plane whole = upright_plane(picture, channels == 1 ? luma : colour);
    const auto [rows, columns] = placements({whole.rows, whole.columns}, {height, width}, resizing);
    const Plane plane = resampled(whole, rows, columns, resizing.is_bicubic);
    for (int64_t y = 0; y < plane.rows; ++y) {
      for (int64_t x = 0; x < plane.columns; ++x) {
        const int64_t place = (rows.first + y) * width + columns.first + x;
        pixels[is_planar ? c * height * width + place : place * channels + c] = plane.row(y)[x];
      }
    }
  }
  return result;
}

}  // namespace circlet
