#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>

namespace circlet {

enum class Format : uint8_t { Onnx, Circle, Tflite, Npy, Npz, Hdf5, LfsPointer };

/// Whether a file begins as files of that format do.
bool looks_like(std::span<const std::byte> file, Format format);
/// Throws, without naming the file, if it is empty or of another kind: "it looks like a TFLite model, not ...".
/// ONNX has no magic number, so a file of no known kind passes for it.
void require_format(std::span<const std::byte> file, Format format);

/// For a file that may hold any bytes: throws if it is a Git LFS pointer.
void require_fetched(std::span<const std::byte> file);

/// Circle extends TFLite, so one reader and one writer serve both.
inline bool looks_like_circle_or_tflite(std::span<const std::byte> file) {
  return looks_like(file, Format::Circle) || looks_like(file, Format::Tflite);
}

/// Circle, TFLite or ONNX, if the extension says so in any letter case.
std::optional<Format> model_format_of(const std::filesystem::path& path);

}  // namespace circlet
