#include "ir/types/mapped_constant.h"

#include <cstring>

namespace circlet {
namespace {

constexpr size_t min_view_bytes = 4096;

/// In pieces, so that the copy and its source are not both resident.
Tensor copy_out_of_mapping(const MappedFile& file, DType dtype, const Ints& extents, std::span<const std::byte> part) {
  constexpr size_t piece_bytes = 16 << 20;
  Tensor copy(dtype, extents);
  for (size_t done = 0; done < part.size(); done += piece_bytes) {
    const std::span<const std::byte> piece = part.subspan(done, std::min(piece_bytes, part.size() - done));
    std::memcpy(copy.bytes().data() + done, piece.data(), piece.size());
    file.drop_pages(piece);
  }
  return copy;
}

}  // namespace

Constant mapped_constant(const MappedFile& file, DType dtype, Ints extents, std::span<const std::byte> part) {
  check_limits(extents);
  if (is_packed(dtype)) {
    const int64_t needed = packed_size(dtype, product(extents));
    require(std::ssize(part) == needed, "{}{} needs {} bytes, but has {}", dtype, extents, needed, part.size());
    return Constant(dtype, extents, [dtype, extents, stored = mapped_constant(file, DType::U8, {needed}, part)] {
      const Tensor bytes = stored.load();
      return unpack(dtype, extents, bytes.bytes());
    });
  }
  // Copying also reports a length that does not fit.
  if (part.size() < min_view_bytes || std::ssize(part) != product(extents) * byte_width(dtype)) {
    return Tensor::copy_of(dtype, std::move(extents), part);
  }
  const auto view = [=] {
    return Tensor(dtype, extents, {const_cast<std::byte*>(part.data()), [=](std::byte*) { file.drop_pages(part); }});
  };
  const auto copy = [=] {
    if (file.is_on_disk() && dtype != DType::Bool) return copy_out_of_mapping(file, dtype, extents, part);
    const Tensor stored = view();
    return Tensor::copy_of(dtype, extents, stored.bytes());
  };
  if (dtype == DType::Bool) return {dtype, extents, copy};
  if (reinterpret_cast<uintptr_t>(part.data()) % byte_width(dtype) == 0) return {dtype, extents, view};
  return Constant(dtype, extents, copy).with_unaligned_view(view);
}

}  // namespace circlet
