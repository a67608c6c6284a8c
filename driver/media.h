#pragma once

// The flags for pictures and sounds.

#include "data/media/preprocessor_config.h"
#include "driver/options.h"

namespace circlet::driver {

/// That of --preprocessor, with what the other flags say in its place.
PreprocessorConfig requested_media(const MediaOptions& options, const Host& host);

/// Makes the model preprocess as `requested`, and gives the format in which it then takes its files.
MediaFormat adopt_media(Model& model, const MediaFormat& requested);

/// The shape for each input of a picture whose size is dynamic.
InputShapes picture_shapes(const Graph& graph, const Ints& picture_size);

/// A sound gives a streaming model only its first input. The model's own last results then give it its `states`, which
/// are inputs by the name of an output.
SampleSource with_states_fed_back(const Model& model, const std::map<std::string, std::string>& states,
                                  const SampleSource& given);

}  // namespace circlet::driver
