#include "data/media/media.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <set>

#include "data/media/picture.h"
#include "data/media/sound.h"
#include "interpreter/evaluate.h"
#include "ir/build/quantized.h"
#include "support/mapped_file.h"
#include "support/text.h"

namespace circlet {
namespace {

std::string extension_of(const std::filesystem::path& path) { return lowercase(path.extension().string()); }

Tensor pixels_behind(const Tensor& standardized, const Standardization& made_by) {
  const std::optional<int64_t> axis = channel_axis_of_picture(standardized.extents());
  require(axis.has_value(), "{} is no picture", standardized.type());
  const int64_t channels = standardized.extents()[*axis];
  const int64_t stride = *axis == 1 ? standardized.extents()[2] * standardized.extents()[3] : 1;
  Tensor pixels(DType::U8, standardized.extents());
  for (int64_t i = 0; const double number : standardized.to_doubles()) {
    const int64_t c = i / stride % channels, place = made_by.is_bgr ? i + (channels - 1 - 2 * c) * stride : i;
    const double pixel = std::round(number * made_by.deviation[c % std::ssize(made_by.deviation)] +
                                    made_by.mean[c % std::ssize(made_by.mean)]);
    require(pixel >= 0 && pixel <= UINT8_MAX,
            "its floats must be standardized pixels, but {:g} would be the pixel {:g}: check --mean and --std, or "
            "store pixels as uint8",
            number, pixel);
    pixels.as<uint8_t>()[place] = static_cast<uint8_t>(pixel);
    ++i;
  }
  return pixels;
}

/// A file is compared with its source in the source's layout, whereas a camera's pixels come channels last.
StoredArray in_layout_of(const Shape& port, StoredArray array) {
  Ints extents = array.extents;
  if (channel_axis_of_picture(port) != 1 || extents.size() < 3 || port[1] != extents.back() ||
      port[1] == extents.end()[-3])
    return array;
  std::rotate(extents.end() - 3, extents.end() - 1, extents.end());
  return {array.dtype, extents, [next = std::move(array.next)](const Ints& sample) {
            const Tensor order = Tensor::of({4}, std::vector<int32_t>{0, 3, 1, 2});
            return evaluate(Op::Transpose, std::array{next(gathered(sample, Ints{0, 2, 3, 1})), order}, {})[0];
          }};
}

}  // namespace

bool is_media_path(const std::string& path) {
  return std::set<std::string>{".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".wav"}.contains(extension_of(path));
}

StoredArray MediaReader::open(const std::string& path, const Type& input) {
  return in_context(path, [&] {
    const bool is_sound = extension_of(path) == ".wav";
    return with_context(path, is_sound ? open_sound(path, input, format_.sample_rate) : open_picture(path, input));
  });
}

StoredArray MediaReader::open_picture(const std::string& path, const Type& input) {
  constexpr int64_t max_remembered_bytes = 64 << 20;
  const std::optional<int64_t> axis = channel_axis_of_picture(input.shape);
  require(axis.has_value(), "it is a picture, but the model takes {}, which has neither one channel nor three", input);
  require(
      input.dtype == DType::U8 && (!input.quantization || holds_whole_numbers(input)),
      "it is a picture, but the model takes {}: say how it was trained, with --mean and --std in units of 0 to 255, "
      "or with --preprocessor",
      input);
  Shape shape = input.shape;
  shape[0] = 1;
  require(shape.is_static(), "it is a picture, but the model takes {}: give it a size with --input_shapes", input);
  return {DType::U8, shape.extents(), [this, path, axis, extents = shape.extents()](const Ints& /*sample*/) {
            if (const auto known = resized_.find({path, extents}); known != resized_.end()) return known->second;
            const MappedFile file(path);
            Tensor pixels = resized_picture(decode_picture(file.bytes()), extents, *axis,
                                            format_.preprocessing.resizing.value_or(Resizing()));
            resized_bytes_ += pixels.size();
            if (resized_bytes_ <= max_remembered_bytes) resized_[{path, extents}] = pixels;
            return pixels;
          }};
}

StoredArray MediaReader::as_pixels(size_t input, const Shape& port, StoredArray array, const std::string& name) const {
  const std::optional<Standardization>& made_by = format_.preprocessing.standardization;
  if (!made_by || made_by->input != input) return array;
  array = in_layout_of(port, std::move(array));
  if (!is_float(array.dtype)) return array;
  return {DType::U8, array.extents, [made_by, name, next = std::move(array.next)](const Ints& sample) {
            const Tensor standardized = next(sample);
            return in_context(name, [&] { return pixels_behind(standardized, *made_by); });
          }};
}

}  // namespace circlet
