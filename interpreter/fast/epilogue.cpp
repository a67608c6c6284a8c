#include "interpreter/fast/epilogue.h"

namespace circlet::fast {

Epilogue::Epilogue(const Node& node, Ints bias) : rescale_(node), bias_(std::move(bias)) {
  bias_.resize(bias_.size() + widest_panel);
  const bool is_wide = node.output()->type.dtype == DType::I16;
  for (size_t i = 0; i < bias_.size(); ++i) {
    const size_t channel = std::min(i, rescale_.factors.size() - 1);
    starts_.push_back(is_wide ? 0 : static_cast<int32_t>(bias_[i]));
    factors_.push_back(rescale_.factors[channel]);
    mantissas_.push_back(rescale_.multipliers[channel].mantissa);
    exponents_.push_back(rescale_.multipliers[channel].exponent);
  }
  max_exponent_ = std::ranges::max(exponents_);
}

void Epilogue::write_bytes(Rows<const int32_t> sums, Rows<std::byte> y, int64_t rows, int64_t left,
                           int64_t columns) const {
  const double* const factors = rescale_.method == integer::Rescaling::Method::Real ? &factors_[left] : nullptr;
  loops_.rescale_sums(
      {sums, factors, &mantissas_[left], &exponents_[left], max_exponent_, rescale_.saturate, y, rows, columns});
}

void Epilogue::write_int16(Rows<const int32_t> low, Rows<const int32_t> high, Rows<std::byte> y, int64_t rows,
                           int64_t left, int64_t columns) const {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < columns; ++i) {
      const int64_t sum = int64_t{high[row][i]} * 256 + low[row][i] + bias_[left + i];
      reinterpret_cast<int16_t*>(y[row])[i] = static_cast<int16_t>(rescale_(sum, left + i));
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
    write_bytes({integers.data(), columns}, {&y.bytes()[first * columns], columns}, last - first, 0, columns);
  });
}

Ints bias_of(const Node& node) {
  Ints bias = node.input(2) ? node.inputs[2]->constant->load().to_ints() : Ints();
  bias.resize(node.output()->type.shape.back().value());
  return bias;
}

}  // namespace circlet::fast
