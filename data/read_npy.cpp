#include <algorithm>
#include <charconv>
#include <utility>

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

StoredArray open_npy(const ByteSource& source, uint64_t size) {
  constexpr size_t version_at = 6, length_at = 8, longest_header = 1 << 16;
  const auto take = [&](size_t count) {
    require(count <= size, "it ends within its header");
    size -= count;
    std::vector<std::byte> bytes(count);
    source(bytes);
    return bytes;
  };
  const std::vector<std::byte> start = take(std::min<uint64_t>(size, length_at));
  require_format(start, Format::Npy);
  const int version = start.size() > version_at ? std::to_integer<int>(start[version_at]) : 0;
  require<Unsupported>(version >= 1 && version <= 3, "version {} of the .npy format is not supported", version);
  size_t length = 0;
  for (int shift = 0; const std::byte byte : take(version == 1 ? 2 : 4))
    length |= std::to_integer<size_t>(byte) << std::exchange(shift, shift + 8);
  require(length <= longest_header, "its header claims {} bytes", length);
  const NpyHeader header(take(length));

  StoredArray array{header.dtype(), header.extents(), {}};
  check_limits(array.extents);
  const uint64_t needed = product(array.extents) * byte_width(array.dtype);
  require(size == needed, "{} needs {} bytes, but has {}", array.type(), needed, size);
  array.next = [source, dtype = array.dtype, is_big_endian = header.is_big_endian()](const Ints& extents) {
    // Any byte may stand for true.
    const Tensor tensor(dtype == DType::Bool ? DType::U8 : dtype, extents);
    source(tensor.bytes());
    if (is_big_endian) swap_byte_order(tensor);
    return tensor.converted(dtype);
  };
  if (!header.is_column_major()) return array;
  return {array.dtype, array.extents, [array, rows = std::optional<StoredArray>()](const Ints& extents) mutable {
            if (!rows) rows = as_stored_array(from_column_major(array.whole()));
            return rows->next(extents);
          }};
}

StoredArray open_npy(const std::string& path) {
  return in_context(path, [&] {
    const MappedFile file(path);
    require_format(file.bytes(), Format::Npy);
    const auto copy = [file, offset = std::make_shared<uint64_t>()](std::span<std::byte> bytes) {
      const std::span<const std::byte> part = file.bytes(*offset, bytes.size());
      std::ranges::copy(part, bytes.begin());
      *offset += part.size();
      // The kernel maps the pages around one that is touched, so those before it come back.
      file.drop_pages(file.bytes(0, *offset));
    };
    return with_context(path, open_npy(copy, file.bytes().size()));
  });
}

Tensor read_npy(const std::string& path) { return open_npy(path).whole(); }

}  // namespace circlet
