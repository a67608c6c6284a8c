#pragma once

#include "data/media/media.h"

namespace circlet {

/// What the preprocessor_config.json of a Hugging Face model says.
struct PreprocessorConfig {
  MediaFormat format;
  /// The rows and columns that it gives each picture. Empty if they vary.
  Ints picture_size = {};
};

/// Throws for a step that it cannot follow, and for one that the file leaves to the defaults of a class.
PreprocessorConfig parse_preprocessor_config(std::string_view text);

}  // namespace circlet
