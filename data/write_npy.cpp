#include "data/npy.h"
#include "support/output_file.h"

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

}  // namespace

void write_npy(const Tensor& tensor, const std::string& path, const Host& host) {
  const std::string header = npy_header(tensor);
  write_file(path, {std::as_bytes(std::span(header)), tensor.bytes()}, host);
}

}  // namespace circlet
