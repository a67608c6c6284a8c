#pragma once

#include "data/stored_array.h"

namespace circlet {

/// The mean of a WAV file's channels, for an input that is one row of samples: floats from -1 to 1, or int16. A static
/// input gets a stack of consecutive frames, of which only a lone one is filled up with silence.
StoredArray open_sound(const std::string& path, const Type& input, int64_t sample_rate);

}  // namespace circlet
