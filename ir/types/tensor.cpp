#include "ir/types/tensor.h"

#include <sys/mman.h>

#include <new>

namespace circlet {
namespace {

constexpr size_t cache_line = 64, page_bytes = 4096, huge_page_bytes = 2 << 20;

std::shared_ptr<std::byte> allocate_small(size_t bytes) {
  static constexpr std::align_val_t alignment{cache_line};
  return {static_cast<std::byte*>(operator new(bytes, alignment, std::nothrow)),
          [](std::byte* memory) { operator delete(memory, alignment); }};
}

/// It is aligned by hand, as glibc does not reuse an aligned block for its like. Huge pages save most page faults, but
/// only a block of many is worth the room that their alignment takes.
std::shared_ptr<std::byte> allocate_large(size_t bytes) {
  constexpr size_t many = 8;
  const size_t alignment = bytes < many * huge_page_bytes ? page_bytes : huge_page_bytes;
  size_t room = bytes + alignment;
  void* const block = operator new(room, std::nothrow);
  if (!block) return nullptr;
  void* start = block;
  std::align(alignment, bytes, start, room);
  if (bytes >= huge_page_bytes) madvise(start, bytes, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(start), [block](std::byte*) { operator delete(block); }};
}

}  // namespace

Tensor::Tensor(DType dtype, Ints extents, std::shared_ptr<std::byte> data)
    : dtype_(dtype), extents_(std::move(extents)), data_(std::move(data)) {
  check_limits(extents_);
  size_ = product(extents_);
}

Tensor::Tensor(DType dtype, Ints extents) : Tensor(dtype, std::move(extents), nullptr) {
  const size_t bytes = size_ * byte_width(dtype);
  data_ = bytes < 16 * page_bytes ? allocate_small(bytes) : allocate_large(bytes);
  if (!data_) fail("there is not enough memory for a tensor of type {}", type());
}

Tensor Tensor::copy_of(DType dtype, Ints extents, std::span<const std::byte> bytes) {
  check_limits(extents);
  const int64_t needed = product(extents) * byte_width(dtype);
  require(std::ssize(bytes) == needed, "{}{} needs {} bytes, but has {}", dtype, extents, needed, bytes.size());
  Tensor copy(dtype, std::move(extents));
  if (dtype == DType::Bool) {
    std::ranges::transform(bytes, copy.as<bool>().begin(), [](std::byte byte) { return byte != std::byte{0}; });
  } else {
    std::ranges::copy(bytes, copy.bytes().begin());
  }
  return copy;
}

Tensor Tensor::filled(DType dtype, Ints extents, double value) {
  const Tensor element = of<double>({}, {value}).converted(dtype);
  const std::span<std::byte> pattern = element.bytes();
  Tensor result(dtype, std::move(extents));
  const std::span<std::byte> all = result.bytes();
  std::copy_n(pattern.begin(), std::min(pattern.size(), all.size()), all.begin());
  for (size_t done = pattern.size(); done < all.size(); done *= 2)
    std::copy_n(all.begin(), std::min(done, all.size() - done), &all[done]);
  return result;
}

Tensor Tensor::reshaped(Ints extents) const {
  require(product(extents) == size_, "shape {} cannot become {}", extents_, extents);
  return {dtype_, std::move(extents), data_};
}

Ints Tensor::to_ints() const {
  // Permutations and shapes are read all the time.
  if (dtype_ == DType::I32) return {as<int32_t>().begin(), as<int32_t>().end()};
  const Tensor wide = converted(DType::I64);
  return {wide.as<int64_t>().begin(), wide.as<int64_t>().end()};
}

std::vector<double> Tensor::to_doubles() const {
  const Tensor wide = converted(DType::F64);
  return {wide.as<double>().begin(), wide.as<double>().end()};
}

bool identical(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.extents() == b.extents() && std::ranges::equal(a.bytes(), b.bytes());
}

}  // namespace circlet
