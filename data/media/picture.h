#pragma once

#include "ir/metadata/preprocessing.h"

namespace circlet {

struct Picture {
  /// Red, green and blue, as uint8 [rows, columns, 3].
  Tensor pixels;
  /// EXIF's, from 1 to 8: how they must be turned and mirrored to stand upright.
  int orientation = 1;
};

/// A JPEG or PNG file of any kind. Transparency is dropped, and colour profiles are ignored, as in training.
Picture decode_picture(std::span<const std::byte> file);

/// Upright, as uint8 of these four extents. One channel is the luma.
Tensor resized_picture(const Picture& picture, const Ints& extents, int64_t channel_axis, const Resizing& resizing);

}  // namespace circlet
