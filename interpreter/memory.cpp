#include "interpreter/memory.h"

#include <map>
#include <mutex>

namespace circlet {

struct MemoryPool::Shelf {
  struct Block {
    Tensor storage;
    bool idle = false;
  };
  std::mutex mutex;
  std::multimap<int64_t, Block> by_size;

  /// The smallest block that fits without wasting over half of it, or no tensor.
  Tensor take(int64_t size) {
    const std::scoped_lock lock(mutex);
    const auto fit = by_size.lower_bound(size);
    return fit == by_size.end() || fit->first > 2 * size ? Tensor() : by_size.extract(fit).mapped().storage;
  }

  void put_back(const Tensor& storage) {
    const std::scoped_lock lock(mutex);
    // In front of its equals, since it is the likeliest to be in the cache.
    const int64_t size = std::ssize(storage.bytes());
    by_size.emplace_hint(by_size.lower_bound(size), size, Block{storage});
  }
};

MemoryPool::MemoryPool() : shelf_(std::make_shared<Shelf>()) {}

Tensor MemoryPool::allocate(DType dtype, Ints extents) {
  Tensor storage = shelf_->take(product(extents) * byte_width(dtype));
  if (!storage) storage = Tensor(dtype, extents);
  const auto put_back = [shelf = std::weak_ptr(shelf_), storage](std::byte*) {
    if (const std::shared_ptr<Shelf> alive = shelf.lock()) alive->put_back(storage);
  };
  return {dtype, std::move(extents), std::shared_ptr<std::byte>(storage.bytes().data(), put_back)};
}

void MemoryPool::trim() {
  const std::scoped_lock lock(shelf_->mutex);
  std::erase_if(shelf_->by_size, [](const auto& entry) { return entry.second.idle; });
  for (auto& [size, block] : shelf_->by_size) block.idle = true;
}

}  // namespace circlet
