#pragma once

// Pictures and sounds as the inputs of a model.

#include <map>

#include "data/stored_array.h"
#include "ir/metadata/preprocessing.h"

namespace circlet {

/// What must be known of a model, beyond the types of its inputs, to give it such files.
struct MediaFormat {
  Preprocessing preprocessing = {};
  /// Nearly all models of speech take this one.
  int64_t sample_rate = 16000;
};

/// Whether its extension is that of JPEG, PNG or WAV, in any letter case.
bool is_media_path(const std::string& path);

/// The quantizer reads its samples several times, so this remembers the first pictures that it has resized.
class MediaReader {
 public:
  explicit MediaReader(MediaFormat format = {}) : format_(std::move(format)) {}

  /// A picture is one sample for an input of that type, and a sound is a stack of its frames. The file is decoded only
  /// when the array is read.
  StoredArray open(const std::string& path, const Type& input);
  /// Floats are what the source takes. Where the model now standardizes pixels itself, they become those again.
  StoredArray as_pixels(size_t input, const Shape& port, StoredArray array, const std::string& name) const;

 private:
  StoredArray open_picture(const std::string& path, const Type& input);

  MediaFormat format_;
  std::map<std::pair<std::string, Ints>, Tensor> resized_;
  int64_t resized_bytes_ = 0;
};

}  // namespace circlet
