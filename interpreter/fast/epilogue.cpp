#include "interpreter/fast/epilogue.h"

namespace circlet::fast {
namespace {

ColumnScales scales_of(const integer::Rescaling& rescale, size_t columns) {
  const bool is_real = rescale.method == integer::Rescaling::Method::Real;
  ColumnScales scales{.saturate = rescale.saturate};
  for (size_t i = 0; i < columns; ++i) {
    const size_t channel = std::min(i, rescale.factors.size() - 1);
    const auto [mantissa, exponent] = rescale.multipliers[channel];
    if (is_real) scales.factors.push_back(rescale.factors[channel]);
    scales.mantissas.push_back(mantissa);
    scales.exponents.push_back(exponent);
    scales.rough_factors.push_back(
        static_cast<float>(is_real ? rescale.factors[channel] : std::ldexp(mantissa, exponent - 31)));
    // A Multiplier rounds twice, which is to round once after a small step away from zero.
    scales.nudges.push_back(is_real || exponent >= 0 ? 0 : 0x1p30F / static_cast<float>(mantissa));
  }
  if (std::ranges::max(scales.exponents) > 0) scales.rough_factors.clear();
  return scales;
}

}  // namespace

Epilogue::Epilogue(const Node& node, Ints bias) : rescale_(node), bias_(std::move(bias)) {
  starts_.resize(bias_.size() + widest_panel);
  if (node.output()->type.dtype == DType::I16) return;
  std::ranges::transform(bias_, starts_.begin(), [](int64_t each) { return static_cast<int32_t>(each); });
  scales_ = scales_of(rescale_, starts_.size());
}

void Epilogue::write_int16(const RescaleTask& task, Rows<const int32_t> high) const {
  for (int64_t row = 0; row < task.rows; ++row) {
    for (int64_t i = 0; i < task.columns; ++i) {
      const int64_t sum = int64_t{high[row][i]} * 256 + task.sums[row][i] + bias_[task.left + i];
      reinterpret_cast<int16_t*>(task.y[row])[i] = static_cast<int16_t>(rescale_(sum, task.left + i));
    }
  }
}

void Epilogue::write_bytes(const TypedTensor<float>& sums, const Tensor& y, ThreadPool& threads) const {
  const int64_t columns = y.extents().back();
  threads.split(y.size() / columns, columns, [&](int64_t first, int64_t last) {
    std::vector<int32_t> integers((last - first) * columns + widest_vector);
    for (int64_t row = first; row < last; ++row) {
      const auto started = [](float sum, uint32_t start) { return static_cast<int32_t>(sum) + start; };
      std::transform(&sums[row * columns], &sums[(row + 1) * columns], starts(), &integers[(row - first) * columns],
                     started);
    }
    write_bytes({{integers.data(), columns}, {&y.bytes()[first * columns], columns}, last - first, 0, columns});
  });
}

Ints bias_of(const Node& node) {
  Ints bias = node.input(2) ? node.inputs[2]->constant->load().to_ints() : Ints();
  bias.resize(node.output()->type.shape.back().value());
  return bias;
}

}  // namespace circlet::fast
