#include "backend/output_file.h"
#include "backend/write.h"

namespace circlet {
namespace {

std::string npy_descr(DType dtype) {
  if (dtype == DType::BF16) return "<V2";  // NumPy has no bfloat16 of its own, and saves one as two plain bytes.
  const int64_t width = byte_width(dtype);
  return fmt::format("{}{}{}", width == 1 ? '|' : '<', to_string(dtype)[0], width);
}

/// Format 1.0: a mark, a length, and a Python dictionary that is padded to align the data.
std::string npy_header(const Tensor& tensor) {
  constexpr std::string_view mark("\x93NUMPY\1\0", 8);
  constexpr size_t alignment = 64, length_size = 2;
  std::string text =
      fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}", npy_descr(tensor.dtype()),
                  fmt::join(tensor.extents(), ", "), tensor.rank() == 1 ? "," : "");
  text.append(alignment - 1 - (mark.size() + length_size + text.size()) % alignment, ' ') += '\n';
  return std::string(mark) + static_cast<char>(text.size() % 256) + static_cast<char>(text.size() / 256) + text;
}

void write_with_header(std::string_view header, std::span<const std::byte> bytes, const std::string& path) {
  in_context(path, [&] {
    OutputFile file(path);
    file.write(std::as_bytes(std::span(header)));
    file.write(bytes);
    file.commit();
  });
}

}  // namespace

void write_npy(const Tensor& tensor, const std::string& path) {
  write_with_header(npy_header(tensor), tensor.bytes(), path);
}

void write_bytes(std::span<const std::byte> bytes, const std::string& path) { write_with_header("", bytes, path); }

}  // namespace circlet
