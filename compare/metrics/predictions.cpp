#include "compare/metrics/predictions.h"

#include <algorithm>
#include <cmath>

namespace circlet {
namespace {

double log_sum_exp(std::span<const double> logits) {
  const double peak = std::ranges::max(logits);
  double sum = 0;
  for (const double x : logits) sum += std::exp(x - peak);
  return peak + std::log(sum);
}

}  // namespace

void Predictions::add(const Tensor& exact, const Tensor& actual) {
  const std::vector<double> all_exact = exact.to_doubles(), all_actual = actual.to_doubles();
  const auto length = static_cast<size_t>(exact.extents().back());
  for (size_t start = 0; start < all_exact.size(); start += length, ++tokens_) {
    const std::span p = std::span(all_exact).subspan(start, length), q = std::span(all_actual).subspan(start, length);
    const double p_sum = log_sum_exp(p), q_sum = log_sum_exp(q);
    for (size_t i = 0; i < length; ++i) {
      if (const double share = std::exp(p[i] - p_sum); share > 0) divergences_ += share * (p[i] - p_sum - q[i] + q_sum);
    }
    agreements_ += std::ranges::max_element(p) - p.begin() == std::ranges::max_element(q) - q.begin() ? 1 : 0;
  }
}

}  // namespace circlet
