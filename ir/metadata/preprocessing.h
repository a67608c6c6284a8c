#pragma once

// How a picture becomes the input of a model. A file records it, so that it can be given pictures, and be compared with
// its source.

#include <optional>
#include <string_view>
#include <vector>

#include "ir/metadata/channels_last.h"

namespace circlet {

inline constexpr std::string_view preprocessing_entry = "circlet_preprocessing";

/// Whether an entry of the metadata tells how the ports differ from the source's. ONNX files have those too.
inline bool describes_ports(std::string_view entry) {
  return entry == preprocessing_entry || entry == channels_last_entry;
}

/// How a picture gets the size of the input.
struct Resizing {
  enum class Mode : uint8_t { Crop, Stretch, Letterbox };
  /// Throws UsageError for any name but crop, stretch and letterbox.
  static Mode mode_named(std::string_view name);

  Mode mode = Mode::Crop;
  /// The input gets this much of each side of the resized picture, from its centre.
  double crop_fraction = 1;
  bool is_bicubic = false;

  bool operator==(const Resizing&) const = default;
};

/// The source takes `(pixel - mean) / deviation`, and the file takes the pixels as red, green and blue.
struct Standardization {
  /// One for all channels, or one for each in the source's order.
  std::vector<double> mean = {0}, deviation = {1};
  /// Whether that order is blue, green and red.
  bool is_bgr = false;
  /// The position of the input.
  size_t input = 0;

  bool operator==(const Standardization&) const = default;
};

struct Preprocessing {
  std::optional<Standardization> standardization = {};
  std::optional<Resizing> resizing = {};

  bool operator==(const Preprocessing&) const = default;
};

/// Of a tensor of rank 4 that has the one or three channels of a picture. Where the shape leaves it open, they come
/// first, as in ONNX.
std::optional<int64_t> channel_axis_of_picture(const Shape& shape);

Preprocessing preprocessing_of(const Model& model);

/// Makes the model take pixels as `asked`, and records it. What is not asked for stays as it is recorded. Throws if the
/// model has no single input for a picture, or standardizes it in another way.
void preprocess(Model& model, const Preprocessing& asked);

}  // namespace circlet
