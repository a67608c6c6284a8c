#pragma once

// The metrics of ONE's circle-eval-diff. They describe a difference, and decide nothing.

#include <span>
#include <string_view>
#include <vector>

namespace circlet {

struct Score {
  /// As in --print_KEY.
  std::string_view key;
  std::string_view title;
  std::string_view unit;
  /// Of B's elements against A's, of which there are equally many and at least one.
  double (*of)(const std::vector<double>& a, const std::vector<double>& b);
};

std::span<const Score> all_scores();

}  // namespace circlet
