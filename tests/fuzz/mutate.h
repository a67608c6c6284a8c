#pragma once

#include <cstdint>
#include <string>

#include "support/file_format.h"

namespace circlet {

/// The file with a few seeded changes that mostly leave it parsable, so that they reach past the reader.
std::string mutated(std::string bytes, Format format, uint32_t seed);

}  // namespace circlet
