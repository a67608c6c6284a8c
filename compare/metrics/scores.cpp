#include "compare/metrics/scores.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "compare/metrics/metrics.h"

namespace circlet {
namespace {

using Elements = const std::vector<double>&;

/// The mean of term(error, expected) over the elements. Those that are equal count as 0.
template <class Term>
double mean_error(Elements a, Elements b, const Term& term) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (const double error = element_error(a[i], b[i]); error != 0) sum += term(error, a[i]);
  }
  return sum / static_cast<double>(a.size());
}

double mae(Elements a, Elements b) {
  return mean_error(a, b, [](double error, double) { return error; });
}

double mape(Elements a, Elements b) {
  return 100 * mean_error(a, b, [](double error, double expected) { return error / std::abs(expected); });
}

double mse(Elements a, Elements b) {
  return mean_error(a, b, [](double error, double) { return error * error; });
}

double peir(Elements a, Elements b) {
  const auto [low, high] = std::ranges::minmax(a);
  const double peak = std::inner_product(a.begin(), a.end(), b.begin(), 0.0, std::ranges::max, element_error);
  return high == low ? peak : peak / (high - low);
}

/// Of equal elements the first ranks higher, and a NaN ranks last.
Ints top_positions(Elements values, int64_t count) {
  Ints positions = iota(0, std::ssize(values));
  std::ranges::partial_sort(positions, positions.begin() + count, {},
                            [&](int64_t i) { return std::pair(std::isnan(values[i]) ? HUGE_VAL : -values[i], i); });
  positions.resize(count);
  return positions;
}

template <int64_t K>
double top_match(Elements a, Elements b) {
  const int64_t count = std::min<int64_t>(K, std::ssize(a));
  const Ints ours = top_positions(a, count);
  const auto shared = std::ranges::count_if(top_positions(b, count), [&](int64_t i) { return contains(ours, i); });
  return static_cast<double>(shared) / static_cast<double>(count);
}

constexpr auto score_table = std::to_array<Score>({
    {"mae", "MAE", "", mae},
    {"mape", "MAPE", "%", mape},
    {"mpeir", "MPEIR", "", peir},
    {"mse", "MSE", "", mse},
    {"top1_match", "Mean Top-1 match ratio", "", top_match<1>},
    {"top5_match", "Mean Top-5 match ratio", "", top_match<5>},
});

}  // namespace

std::span<const Score> all_scores() { return score_table; }

}  // namespace circlet
