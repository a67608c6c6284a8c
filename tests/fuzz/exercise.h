#pragma once

#include <cstdint>
#include <string>

#include "support/file_format.h"

namespace circlet {

/// Reads a model, optimizes it with the flags that `choice` picks, writes it, reads that back, and runs both if they
/// are small. Returns false if the model is refused, and throws if it exposes a bug in Circlet.
bool exercise(const std::string& bytes, Format format, uint64_t choice);

}  // namespace circlet
