#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "compare/inputs/input_domains.h"

namespace circlet {

/// Seeded inputs, the same on every platform.
class InputGenerator {
 public:
  /// Successive runs cycle through this many kinds of floats. Each finds bugs that the others hide.
  static constexpr int64_t kinds = 5;

  InputGenerator(int64_t seed, int64_t run);

  /// The kind of floats of this run, such as "constant rows".
  std::string_view kind() const;
  Tensor draw(DType dtype, const Ints& extents, const InputDomain& domain);
  /// Whole numbers on or beside multiples, products and quotients of `constants`, far beyond the domain's bounds.
  Tensor draw_multiples(DType dtype, const Ints& extents, const InputDomain& domain,
                        const std::vector<double>& constants);
  /// Each element of a float32 tensor moved to one of its two neighbours.
  Tensor nudge(const Tensor& tensor);

 private:
  uint64_t bits();
  double normal();
  double real();
  double integer(const Interval& bounds);
  double multiple_of(const std::vector<double>& constants);

  int64_t run_;
  uint64_t state_;
};

}  // namespace circlet
