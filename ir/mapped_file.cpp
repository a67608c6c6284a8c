#include "ir/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace circlet {
namespace {

constexpr size_t smallest_view = 4096;

struct Descriptor {
  int number;
  ~Descriptor() {
    if (number >= 0) close(number);
  }
};

/// Touched pages of a mapping count as resident until they are dropped. Reading them again is harmless.
void drop_pages(std::span<const std::byte> part) {
  const size_t lead = reinterpret_cast<uintptr_t>(part.data()) % sysconf(_SC_PAGESIZE);
  madvise(const_cast<std::byte*>(part.data() - lead), part.size() + lead, MADV_DONTNEED);
}

/// In pieces, so that the copy and its source are not both resident.
Tensor copy_out_of_mapping(DType dtype, const Ints& extents, std::span<const std::byte> part) {
  constexpr size_t piece_bytes = 16 << 20;
  Tensor copy(dtype, extents);
  for (size_t done = 0; done < part.size(); done += piece_bytes) {
    const std::span<const std::byte> piece = part.subspan(done, std::min(piece_bytes, part.size() - done));
    std::memcpy(copy.bytes().data() + done, piece.data(), piece.size());
    drop_pages(piece);
  }
  return copy;
}

}  // namespace

MappedFile::MappedFile(const std::string& path) : is_on_disk_(true) {
  const Descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat status{};
  if (file.number < 0 || fstat(file.number, &status) != 0) fail("cannot open it: {}", std::strerror(errno));
  require(S_ISREG(status.st_mode), "it is {}", S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
  size_ = status.st_size;
  if (size_ == 0) return;
  void* start = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.number, 0);
  if (start == MAP_FAILED) fail("cannot map its {} bytes: {}", size_, std::strerror(errno));
  data_.reset(static_cast<std::byte*>(start), [size = size_](std::byte* bytes) { munmap(bytes, size); });
}

std::span<const std::byte> MappedFile::bytes(uint64_t offset, uint64_t size) const {
  require(offset <= size_ && size <= size_ - offset, "{} bytes at offset {} lie outside a file of {} bytes", size,
          offset, size_);
  return bytes().subspan(offset, size);
}

Constant MappedFile::constant(DType dtype, Ints extents, std::span<const std::byte> part) const {
  check_limits(extents);
  // Copying also reports a length that does not fit.
  if (part.size() < smallest_view || std::ssize(part) != product(extents) * byte_width(dtype)) {
    return Tensor::copy_of(dtype, std::move(extents), part);
  }
  return Constant(dtype, extents, [dtype, extents, part, file = *this] {
    const bool is_aligned = reinterpret_cast<uintptr_t>(part.data()) % byte_width(dtype) == 0;
    if (!is_aligned && file.is_on_disk_) return copy_out_of_mapping(dtype, extents, part);
    const std::shared_ptr<std::byte> view(const_cast<std::byte*>(part.data()), [part, file](std::byte*) {
      if (file.is_on_disk_) drop_pages(part);
    });
    return is_aligned && dtype != DType::Bool ? Tensor(dtype, extents, view) : Tensor::copy_of(dtype, extents, part);
  });
}

}  // namespace circlet
