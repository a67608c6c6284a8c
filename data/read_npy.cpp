#include <algorithm>
#include <charconv>

#include "data/npy.h"
#include "support/file_format.h"
#include "support/mapped_file.h"
#include "support/text.h"

namespace circlet {
namespace {

/// The Python dictionary that heads a .npy file: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
class NpyHeader {
 public:
  explicit NpyHeader(std::span<const std::byte> bytes) : text_(as_text(bytes)) {
    std::erase(text_, ' ');
    std::ranges::replace(text_, '"', '\'');
  }

  bool is_big_endian() const { return value("descr").starts_with("'>"); }
  bool is_column_major() const { return value("fortran_order").starts_with("True"); }

  DType dtype() const {
    require<Unsupported>(!value("descr").starts_with('['), "arrays of records are not supported");
    const std::string_view descr = enclosed("descr", '\'', '\'');
    const std::string_view code = descr.substr(std::min(descr.find_first_not_of("<>|="), descr.size()));
    if (code == "b1") return DType::Bool;
    if (code == "V2") return DType::BF16;  // NumPy has no bfloat16 of its own, and saves one as two plain bytes.
    const auto dtype = code.size() == 2 ? dtype_named(fmt::format("{}{}", code[0], 8 * (code[1] - '0'))) : std::nullopt;
    if (!dtype) fail<Unsupported>("the element type {} is not supported", quote(descr));
    return *dtype;
  }

  Ints extents() const {
    Ints extents;
    for (std::string_view rest = enclosed("shape", '(', ')'); !rest.empty();) {
      const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), extents.emplace_back());
      require(error == std::errc(), "its header has an invalid shape");
      rest.remove_prefix(std::min(rest.find_first_not_of("L,", end - rest.data()), rest.size()));
    }
    return extents;
  }

 private:
  /// All that follows a key.
  std::string_view value(std::string_view key) const {
    const std::string label = fmt::format("'{}':", key);
    const size_t start = text_.find(label);
    require(start != text_.npos, "its header has no {}", key);
    return std::string_view(text_).substr(start + label.size());
  }

  std::string_view enclosed(std::string_view key, char open, char close) const {
    const std::string_view rest = value(key);
    const size_t end = rest.find(close, 1);
    require(rest.starts_with(open) && end != rest.npos, "its header has an invalid {}", key);
    return rest.substr(1, end - 1);
  }

  std::string text_;
};

void swap_byte_order(const Tensor& tensor) {
  const std::span<std::byte> bytes = tensor.bytes();
  const size_t width = byte_width(tensor.dtype());
  for (size_t at = 0; at < bytes.size(); at += width) std::ranges::reverse(bytes.subspan(at, width));
}

/// `source` has the right extents, but its first axis runs fastest.
Tensor from_column_major(const Tensor& source) {
  const Ints& extents = source.extents();
  const Ints strides = strides_of(extents);
  const int64_t width = byte_width(source.dtype());
  Tensor result(source.dtype(), extents);
  for (int64_t from = 0; from < source.size(); ++from) {
    int64_t to = 0;
    for (int64_t axis = 0, rest = from; axis < source.rank(); rest /= extents[axis++]) {
      to += rest % extents[axis] * strides[axis];
    }
    std::copy_n(&source.bytes()[from * width], width, &result.bytes()[to * width]);
  }
  return result;
}

}  // namespace

Tensor parse_npy(const MappedFile& file) {
  constexpr size_t version_at = 6, length_at = 8;
  require_format(file.bytes(), Format::Npy);
  const int version = std::to_integer<int>(file.bytes(version_at, 1)[0]);
  require<Unsupported>(version >= 1 && version <= 3, "version {} of the .npy format is not supported", version);
  const std::span<const std::byte> length_bytes = file.bytes(length_at, version == 1 ? 2 : 4);
  size_t length = 0;
  for (size_t i = 0; i < length_bytes.size(); ++i) length |= std::to_integer<size_t>(length_bytes[i]) << 8 * i;
  const size_t header_at = length_at + length_bytes.size();
  const NpyHeader header(file.bytes(header_at, length));

  const Tensor tensor = Tensor::copy_of(header.dtype(), header.extents(), file.bytes().subspan(header_at + length));
  if (header.is_big_endian()) swap_byte_order(tensor);
  return header.is_column_major() ? from_column_major(tensor) : tensor;
}

Tensor read_npy(const std::string& path) {
  return in_context(path, [&] { return parse_npy(MappedFile(path)); });
}

}  // namespace circlet
