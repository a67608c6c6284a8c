#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace circlet {

enum class Format : uint8_t { Onnx, Circle, Npy, Hdf5 };

/// Whether a file begins as files of that format do.
bool looks_like(std::span<const std::byte> file, Format format);
/// Throws, without naming the file, if it is empty or of another kind: "it looks like a TFLite model, not ...".
/// ONNX has no magic number, so a file of no known kind passes for it.
void require_format(std::span<const std::byte> file, Format format);

}  // namespace circlet
