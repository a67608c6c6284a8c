#include "support/file_format.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "support/error.h"
#include "support/text.h"

namespace circlet {
namespace {

struct FileKind {
  std::string_view name;
  size_t offset;
  std::string_view mark;
  std::optional<Format> format = std::nullopt;
};

constexpr auto file_kinds = std::to_array<FileKind>({
    {"a Circle model", 4, "CIR0", Format::Circle},
    {"a TFLite model", 4, "TFL3", Format::Tflite},
    {"an ONNX Runtime (.ort) model", 4, "ORTM"},
    {"a NumPy array", 0, "\x93NUMPY", Format::Npy},
    {"a Git LFS pointer (`git lfs pull` fetches the real file)", 0, "version https://git-lfs", Format::LfsPointer},
    {"a zip archive (such as a PyTorch checkpoint or an .npz)", 0, "PK\3\4", Format::Npz},
    {"a gzip archive", 0, "\x1f\x8b"},
    {"an HDF5 file", 0, "\x89HDF", Format::Hdf5},
    {"a GGUF model", 0, "GGUF"},
    // The tag of `ir_version`, which exporters write first. One byte proves little, so this row is the last.
    {"an ONNX model", 0, "\x08", Format::Onnx},
});

const FileKind* kind_of_file(std::span<const std::byte> file) {
  const std::string_view text = as_text(file);
  const auto* kind = std::ranges::find_if(file_kinds, [&](const FileKind& row) {
    return text.size() > row.offset && text.substr(row.offset).starts_with(row.mark);
  });
  return kind == file_kinds.end() ? nullptr : kind;
}

}  // namespace

bool looks_like(std::span<const std::byte> file, Format format) {
  const FileKind* kind = kind_of_file(file);
  return kind && kind->format == format;
}

void require_format(std::span<const std::byte> file, Format format) {
  require(!file.empty(), "the file is empty");
  const std::string_view wanted = std::ranges::find(file_kinds, format, &FileKind::format)->name;
  if (const FileKind* kind = kind_of_file(file)) {
    require(kind->format == format, "it looks like {}, not {}", kind->name, wanted);
  } else {
    require(format == Format::Onnx, "it is not {}", wanted);
  }
}

void require_fetched(std::span<const std::byte> file) {
  if (looks_like(file, Format::LfsPointer)) fail("it looks like {}", kind_of_file(file)->name);
}

std::optional<Format> model_format_of(const std::filesystem::path& path) {
  const std::string extension = lowercase(path.extension().string());
  if (extension == ".onnx") return Format::Onnx;
  if (extension == ".tflite") return Format::Tflite;
  return extension == ".circle" ? std::optional(Format::Circle) : std::nullopt;
}

}  // namespace circlet
