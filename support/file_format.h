#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace circlet {

enum class Format : uint8_t { Onnx, Circle, Npy, Hdf5 };

/// Whether a file begins as files of that format do.
bool looks_like(std::span<const std::byte> file, Format format);
/// Throws the bare cause if the file is empty or plainly something else: "it is a TFLite model, not a Circle model".
/// ONNX has no fixed mark, so a file of no known kind passes for it.
void require_format(std::span<const std::byte> file, Format format);

}  // namespace circlet
