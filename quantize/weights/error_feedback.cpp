// With e the errors of one row of weights and H the moments of the input, the layer's result errs by e' H e. Written
// as H = L D L' with a unit lower triangle L, that is the sum over k of D[k] (e[k] + sum over j > k of L[j,k] e[j])^2.
// So from the last k to the first, each weight is rounded after that inner sum has been added to it.

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <utility>

#include "interpreter/fast/gemm.h"
#include "ir/types/packing.h"
#include "quantize/weights/rounding.h"

namespace circlet::quantizer {
namespace {

/// The order in which the elements of a block are rounded, and how much of each error is added to each later one.
struct Feedback {
  Ints order;
  /// [later, earlier], by position in the order.
  std::vector<float> factors;
  /// The D[k], by position in the order.
  std::vector<float> importances;
};

Feedback feedback_for(const InputMoments& moments, const InputMoments::Block& block, bool is_centred,
                      const Recipe& recipe) {
  const int64_t size = block.size;
  const auto count = static_cast<double>(moments.count);
  const auto moment = [&](int64_t i, int64_t j) {
    const double means = is_centred ? moments.sums[block.first + i] * moments.sums[block.first + j] / count : 0;
    return static_cast<float>((block.product(i, j) - means) / count);
  };
  // The largest inputs are rounded first, while most others can still make up for them.
  Ints ascending = iota(0, size);
  std::ranges::sort(ascending, {}, [&](int64_t i) { return std::pair(moment(i, i), i); });
  Eigen::MatrixXf h(size, size);
  for (int64_t j = 0; j < size; ++j) {
    for (int64_t i = j; i < size; ++i) h(i, j) = moment(ascending[i], ascending[j]);
  }
  // The fewer vectors there were for its size, the less their correlations are trusted.
  const auto distrust = static_cast<float>(recipe.weights.damping +
                                           recipe.weights.damping_of_few_rows * static_cast<double>(size) / count);
  const float typical = h(size / 2, size / 2),
              floor = std::max({distrust * typical / 4, h(size - 1, size - 1) * 1e-6F, 1e-30F});
  for (int64_t i = 0; i < size; ++i) h(i, i) = std::max(h(i, i), 0.0F) * (1 + distrust / 2) + floor;

  const Eigen::LLT<Eigen::Ref<Eigen::MatrixXf>> cholesky(h);
  Feedback feedback{
      {ascending.rbegin(), ascending.rend()}, std::vector<float>(size * size), std::vector<float>(size, 1)};
  for (int64_t later = 0; cholesky.info() == Eigen::Success && later < size; ++later) {
    const int64_t k = size - 1 - later;
    feedback.importances[later] = h(k, k) * h(k, k);
    for (int64_t earlier = 0; earlier < later; ++earlier)
      feedback.factors[later * size + earlier] = h(size - 1 - earlier, k) / h(k, k);
  }
  return feedback;
}

/// Rounds some rows of the weights side by side, so that each column is one loop over them.
class FeedbackRounding {
 public:
  FeedbackRounding(const Tensor& weights, const Quantization& parameters, const WeightFormat& format)
      : weights_(weights),
        parameters_(parameters),
        limits_(format.codes()),
        depth_(weights.size() / weights.extents()[0]),
        codes_(Tensor(DType::I16, weights.extents())),
        noises_(weights.extents()[0]) {}

  void round(const Feedback& feedback, int64_t left, int64_t top, int64_t rows) {
    constexpr int64_t panel = 32;
    const int64_t size = std::ssize(feedback.order);
    const TypedTensor<float> errors(Tensor(DType::F32, {size, rows}));
    std::vector<float> corrections(panel * rows);
    for (int64_t first = 0; first < size; first += panel) {
      const int64_t count = std::min(panel, size - first);
      if (first > 0) multiply({&feedback.factors[first * size], size}, count, errors, first, corrections.data());
      for (int64_t k = first; k < first + count; ++k) {
        float* const correction = &corrections[(k - first) * rows];
        for (int64_t j = first; j < k; ++j) {
          const float factor = feedback.factors[k * size + j], *error = &errors[j * rows];
          for (int64_t row = 0; row < rows; ++row) correction[row] += factor * error[row];
        }
        for (int64_t row = 0; row < rows; ++row) {
          const float error = errors[k * rows + row] = round_one(top + row, left + feedback.order[k], correction[row]);
          noises_[top + row] += feedback.importances[k] * (error + correction[row]) * (error + correction[row]);
        }
      }
    }
  }

  const Tensor& codes() const { return codes_; }
  /// The e' H e of a row, since it was last asked for.
  float take_noise(int64_t row) { return std::exchange(noises_[row], 0); }

 private:
  /// y = factors[count, depth] * the first `depth` rows of `errors`.
  void multiply(fast::Rows<const float> factors, int64_t count, const TypedTensor<float>& errors, int64_t depth,
                float* y) {
    const Tensor known(DType::F32, {depth, errors.extents()[1]}, {std::shared_ptr<std::byte>(), errors.bytes().data()});
    const fast::MatrixRows layout(count, factors.stride);
    fast::Patches rows = layout.at(factors.data);
    rows.run_length = depth;
    fast::PackedMatrices(known, false, &memory_, one_thread_).multiply({rows, 0, y});
  }

  /// Returns what the weight has lost.
  float round_one(int64_t row, int64_t column, float correction) {
    const int64_t at = row * depth_ + column;
    const int64_t group = parameters_.block_size > 0 ? at / ggml_block_size : parameters_.is_per_axis() ? row : 0;
    const float scale = parameters_.scales[group],
                zero = parameters_.block_size > 0 ? 0 : static_cast<float>(parameters_.zero_points[group]);
    const float code =
        scale == 0
            ? 0
            : integer::nearest(std::clamp((weights_[at] + correction) / scale + zero, limits_.first, limits_.second));
    codes_[at] = static_cast<int16_t>(code);
    return weights_[at] - (code - zero) * scale;
  }

  TypedTensor<float> weights_;
  const Quantization& parameters_;
  std::pair<float, float> limits_;
  int64_t depth_;
  TypedTensor<int16_t> codes_;
  std::vector<float> noises_;
  MemoryPool memory_;
  fast::ThreadPool one_thread_{1};
};

}  // namespace

Quantization with_best_scales(const Tensor& weights, Quantization parameters, const WeightFormat& format,
                              const InputMoments& moments, const Recipe& recipe) {
  if (!parameters.is_per_axis() || moments.depth() > recipe.weights.short_row) return parameters;
  Quantization tried = parameters;
  FeedbackRounding rounding(weights, tried, format);
  const int64_t rows = weights.extents()[0] / moments.groups;
  for (int64_t top = 0; const InputMoments::Block& block : moments.blocks) {
    const Feedback feedback = feedback_for(moments, block, true, recipe);
    std::vector<float> least(rows, INFINITY);
    for (int i = 0; i < recipe.weights.scales_of_a_short_row; ++i) {
      rounding.round(feedback, 0, top, rows);
      for (int64_t row = 0; row < rows; ++row) {
        float& scale = tried.scales[top + row];
        if (const float noise = rounding.take_noise(top + row); noise < least[row])
          least[row] = noise, parameters.scales[top + row] = scale;
        scale *= 1 + recipe.weights.scale_increment;
      }
    }
    top += rows;
  }
  return parameters;
}

Tensor rounded_with_feedback(const Tensor& weights, const Quantization& parameters, const WeightFormat& format,
                             const InputMoments& moments, bool is_centred, const Recipe& recipe) {
  constexpr int64_t rows_in_cache = 96;
  FeedbackRounding rounding(weights, parameters, format);
  const int64_t rows = weights.extents()[0] / moments.groups;
  for (const InputMoments::Block& block : moments.blocks) {
    const Feedback feedback = feedback_for(moments, block, is_centred, recipe);
    const int64_t group = block.first / moments.depth(), left = block.first % moments.depth();
    for (int64_t top = 0; top < rows; top += rows_in_cache)
      rounding.round(feedback, left, group * rows + top, std::min(rows_in_cache, rows - top));
  }
  return rounding.codes().converted(format.dtype);
}

}  // namespace circlet::quantizer
