#include "support/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "support/error.h"

namespace circlet {
namespace {

struct Descriptor {
  int number;
  ~Descriptor() {
    if (number >= 0) close(number);
  }
};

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

void MappedFile::drop_pages(std::span<const std::byte> part) const {
  if (!is_on_disk_) return;
  const size_t lead = reinterpret_cast<uintptr_t>(part.data()) % sysconf(_SC_PAGESIZE);
  madvise(const_cast<std::byte*>(part.data() - lead), part.size() + lead, MADV_DONTNEED);
}

}  // namespace circlet
