#include "data/media/preprocessor_config.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

namespace circlet {
namespace {

using Json = nlohmann::json;

/// Transformers writes null for what is not set.
bool has_key(const Json& object, const char* key) { return object.contains(key) && !object[key].is_null(); }

template <class T>
T value_or(const Json& object, const char* key, T otherwise) {
  if (!has_key(object, key)) return otherwise;
  const bool fits = std::is_same_v<T, bool> ? object[key].is_boolean() : object[key].is_number();
  require(fits, "{} must be {}", quote(key), std::is_same_v<T, bool> ? "true or false" : "a number");
  return object[key].get<T>();
}

std::vector<double> in_pixels(const Json& config, const char* key, double rescale_factor) {
  require(has_key(config, key), "it has no {}: give --mean and --std instead", quote(key));
  std::vector<double> numbers;
  for (const Json& number : config[key]) {
    require(number.is_number(), "{} must hold numbers", quote(key));
    // So that 0.485 is recorded as 123.675.
    numbers.push_back(std::round(number.get<double>() / rescale_factor * 1e6) / 1e6);
  }
  return numbers;
}

Standardization standardization_in(const Json& config) {
  const bool flips = value_or(config, "do_flip_channel_order", false) || value_or(config, "do_flip_channels", false);
  const double factor = value_or(config, "do_rescale", true) ? value_or(config, "rescale_factor", 1.0 / 255) : 1;
  require(factor > 0, "its rescale_factor must be positive");
  // MobileViT's, which flips, has no such step.
  if (!value_or(config, "do_normalize", !flips)) return {{0}, {1 / factor}, flips};
  Standardization found{in_pixels(config, "image_mean", factor), in_pixels(config, "image_std", factor), flips};
  if (flips) std::ranges::reverse(found.mean), std::ranges::reverse(found.deviation);
  return found;
}

/// Rows and columns, or nothing if it names a shortest edge. Old files have one number for either.
Ints size_in(const Json& size, bool number_is_square) {
  if (size.is_number_integer()) return number_is_square ? Ints(2, size.get<int64_t>()) : Ints();
  if (!has_key(size, "height")) return {};
  return {value_or<int64_t>(size, "height", 0), value_or<int64_t>(size, "width", 0)};
}

void add_resizing(const Json& config, PreprocessorConfig& found) {
  if (!has_key(config, "size") || !value_or(config, "do_resize", true)) return;
  constexpr int bilinear = 2, bicubic = 3, convnext_stretches_from = 384;
  const int filter = value_or(config, "resample", bilinear);
  require(filter == bilinear || filter == bicubic, "its resample, {}, is neither bilinear nor bicubic", filter);
  Resizing& resizing = found.format.preprocessing.resizing.emplace(Resizing{.is_bicubic = filter == bicubic});
  const Json& size = config["size"];
  const bool crops = value_or(config, "do_center_crop", false) && has_key(config, "crop_size");
  const Ints resized = size_in(size, !crops && !has_key(config, "max_size"));
  const int64_t edge = !resized.empty()           ? resized[0]
                       : size.is_number_integer() ? size.get<int64_t>()
                                                  : value_or<int64_t>(size, "shortest_edge", 0);
  require(edge > 0, "its size has neither a height nor a shortest_edge: give --mean, --std and --resize instead");
  found.picture_size = crops ? size_in(config["crop_size"], true) : resized;
  if (has_key(config, "crop_pct") && !crops) {
    found.picture_size = {edge, edge};
    if (edge < convnext_stretches_from) resizing.crop_fraction = value_or(config, "crop_pct", 1.0);
    if (edge >= convnext_stretches_from) resizing.mode = Resizing::Mode::Stretch;
  } else {
    if (!resized.empty()) resizing.mode = Resizing::Mode::Stretch;
    if (crops && !found.picture_size.empty())
      resizing.crop_fraction = static_cast<double>(found.picture_size[0]) / static_cast<double>(edge);
  }
  require(resizing.crop_fraction > 0 && resizing.crop_fraction <= 1, "its crop is not inside the resized picture");
  require(std::ranges::all_of(found.picture_size, [](int64_t side) { return side > 0; }), "its size must be positive");
}

}  // namespace

PreprocessorConfig parse_preprocessor_config(std::string_view text) {
  Json config;
  try {
    config = Json::parse(text);
  } catch (const Json::exception& error) {
    fail("it is not JSON: {}", error.what());
  }
  require(config.is_object(), "it is no JSON object");
  PreprocessorConfig found;
  if (has_key(config, "sampling_rate")) {
    require(!value_or(config, "do_normalize", false),
            "its do_normalize standardizes each sound by itself: store the results as arrays");
    found.format.sample_rate = value_or<int64_t>(config, "sampling_rate", 0);
    return found;
  }
  for (const char* key : {"rescale_offset", "include_top", "do_color_quantize", "do_image_splitting"})
    require(!value_or(config, key, false), "Circlet cannot follow its {}: give --mean and --std instead", quote(key));
  found.format.preprocessing.standardization = standardization_in(config);
  add_resizing(config, found);
  return found;
}

}  // namespace circlet
