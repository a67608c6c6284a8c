#pragma once

#include <memory>
#include <span>
#include <string>

namespace circlet {

/// A file mapped read-only. Copies share the mapping.
class MappedFile {
 public:
  /// Errors do not name the file: the caller adds that as context.
  explicit MappedFile(const std::string& path);
  /// A file that is in memory already, for as long as `data` keeps it there.
  MappedFile(std::shared_ptr<const std::byte> data, size_t size) : data_(std::move(data)), size_(size) {}

  std::span<const std::byte> bytes() const { return {data_.get(), size_}; }
  /// Throws if the range reaches past the end of the file.
  std::span<const std::byte> bytes(uint64_t offset, uint64_t size) const;
  bool is_on_disk() const { return is_on_disk_; }
  /// Touched pages count as resident until they are dropped. Reading them again is harmless.
  void drop_pages(std::span<const std::byte> part) const;

 private:
  std::shared_ptr<const std::byte> data_;
  size_t size_ = 0;
  bool is_on_disk_ = false;
};

}  // namespace circlet
