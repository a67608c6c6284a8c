#pragma once

#include <utility>
#include <vector>

namespace circlet {

/// A list whose elements never move. std::deque would scatter large ones over the heap in twos and threes, and a walk
/// over a large graph would then miss the cache at each step.
template <class T>
class StableList {
 public:
  size_t size() const { return size_; }
  T& operator[](size_t index) { return blocks_[index / block_size][index % block_size]; }
  const T& operator[](size_t index) const { return blocks_[index / block_size][index % block_size]; }
  T& back() { return (*this)[size_ - 1]; }

  T& push_back(T&& element) {
    if (size_ == blocks_.size() * block_size) blocks_.emplace_back().reserve(block_size);
    return blocks_[size_++ / block_size].emplace_back(std::move(element));
  }
  void pop_back() { blocks_[--size_ / block_size].pop_back(); }

 private:
  static constexpr size_t block_size = 64;

  std::vector<std::vector<T>> blocks_;
  size_t size_ = 0;
};

}  // namespace circlet
