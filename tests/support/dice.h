#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "ir/types/axes.h"

namespace circlet {

/// Seeded choices that are the same on every platform.
class Dice {
 public:
  explicit Dice(uint32_t seed) : generator_(seed) {}

  int64_t below(int64_t count) { return static_cast<int64_t>(generator_() % count); }
  bool one_in(int64_t count) { return below(count) == 0; }
  uint32_t seed() { return generator_(); }
  template <class T>
  T one_of(const std::vector<T>& choices) {
    return choices[below(std::ssize(choices))];
  }
  Ints shuffled(Ints values) {
    for (int64_t i = std::ssize(values); i > 1; --i) std::swap(values[i - 1], values[below(i)]);
    return values;
  }

 private:
  std::mt19937 generator_;
};

}  // namespace circlet
