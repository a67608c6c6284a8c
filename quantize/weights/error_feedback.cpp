// With e the errors of one row of weights and H the moments of the input, the layer's result errs by e' H e. Written
// as H = L D L' with a unit lower triangle L, that is the sum over k of D[k] (e[k] + sum over j > k of L[j,k] e[j])^2.
// So from the last k to the first, each weight is rounded after that inner sum has been added to it.

#include <algorithm>
#include <cmath>

#include "interpreter/fast/gemm.h"
#include "ir/types/packing.h"
#include "quantize/weights/rounding.h"

namespace circlet::quantizer {
namespace {

/// A strictly lower triangle. The spare line keeps a column out of one set of the cache.
class Triangle {
 public:
  explicit Triangle(int64_t size)
      : stride_(size + fast::widest_vector), elements_(Tensor(DType::F32, {size, stride_})) {}

  float* operator[](int64_t row) const { return &elements_[row * stride_]; }
  int64_t stride() const { return stride_; }

 private:
  int64_t stride_;
  TypedTensor<float> elements_;
};

/// Forward substitution on a panel of columns, which is the work of both the factorization and the rounding. Each
/// `step(k, sums, x)` gets the sums over j < k of factors[k][j] * x_j, and writes x_k.
template <class Step>
void substitute(const Triangle& factors, int64_t steps, int64_t columns, Step step) {
  // A group of steps gets all before it from one matrix product.
  constexpr int64_t group = 6;
  const fast::Simd& loops = fast::simd();
  const int64_t width = loops.panel_width;
  const fast::MatrixRows layout(group, factors.stride());
  std::vector<float> xs(steps * width), sums(group * width), zeros(width);
  for (int64_t first = 0; first < steps; first += group) {
    const int64_t count = std::min(group, steps - first);
    fast::Patches rows = layout.at(factors[first]).part(0, count);
    rows.run_length = first;
    loops.multiply_panel({rows, xs.data(), zeros.data(), xs.data(), {sums.data(), width}, columns, {}});
    for (int64_t k = first; k < first + count; ++k) {
      float* const sum = &sums[(k - first) * width];
      for (int64_t j = first; j < k; ++j) {
        const float factor = factors[k][j], *x = &xs[j * width];
        for (int64_t i = 0; i < columns; ++i) sum[i] += factor * x[i];
      }
      step(k, sum, &xs[k * width]);
    }
  }
}

/// The order in which the elements of a block are rounded, and how much of each error is added to each later one.
struct Feedback {
  Ints order;
  /// [later][earlier], by position in the order.
  Triangle factors;
  /// The D[k], by position in the order.
  std::vector<float> importances;
};

/// L D L' of the matrix `h(i, j)`, whose rows are in the reverse of that order.
template <class Matrix>
Feedback factorized(Ints order, const Matrix& h) {
  const int64_t size = std::ssize(order), width = fast::simd().panel_width;
  const Triangle lower(size);
  std::vector<float> pivots(size);
  for (int64_t left = 0; left < size; left += width) {
    const int64_t right = std::min(left + width, size);
    substitute(lower, right, right - left, [&](int64_t k, const float* sums, float* column) {
      for (int64_t i = std::max(left, k); i < right; ++i) column[i - left] = h(i, k) - sums[i - left];
      if (k >= left) pivots[k] = column[k - left];
      const float inverse = 1 / pivots[k];
      for (int64_t i = std::max(left, k + 1); i < right; ++i) lower[i][k] = column[i - left] * inverse;
    });
  }
  const bool is_definite = std::ranges::all_of(pivots, [](float pivot) { return pivot > 0; });
  Feedback feedback{std::move(order), Triangle(size), std::vector<float>(size, 1)};
  for (int64_t later = 0, k = size - 1; later < size; ++later, --k) {
    if (is_definite) feedback.importances[later] = pivots[k];
    for (int64_t earlier = 0; earlier < later; ++earlier)
      feedback.factors[later][earlier] = is_definite ? lower[size - 1 - earlier][k] : 0;
  }
  return feedback;
}

Feedback feedback_for(const InputMoments& moments, const InputMoments::Block& block, bool is_centred,
                      const Recipe& recipe) {
  const int64_t size = block.size;
  const double share = 1 / static_cast<double>(moments.count), *sums = &moments.sums[block.first];
  const auto moment = [&, centring = is_centred ? share : 0](int64_t i, int64_t j) {
    return static_cast<float>((block.product(i, j) - sums[i] * sums[j] * centring) * share);
  };
  // The largest inputs are rounded first, while most others can still make up for them.
  Ints ascending = iota(0, size);
  std::ranges::sort(ascending, {}, [&](int64_t i) { return std::pair(moment(i, i), i); });
  const auto square = [&](int64_t i) { return moment(ascending[i], ascending[i]); };
  // The fewer vectors there were for its size, the less their correlations are trusted.
  const auto distrust = static_cast<float>(recipe.weights.damping +
                                           recipe.weights.damping_of_few_rows * static_cast<double>(size) * share);
  const float floor = std::max({distrust * square(size / 2) / 4, square(size - 1) * 1e-6F, 1e-30F});
  return factorized({ascending.rbegin(), ascending.rend()}, [&](int64_t i, int64_t j) {
    return i == j ? std::max(square(i), 0.0F) * (1 + distrust / 2) + floor : moment(ascending[i], ascending[j]);
  });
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
    for (int64_t done = 0; done < rows; done += width_)
      round_panel(feedback, left, top + done, std::min(width_, rows - done));
  }

  const Tensor& codes() const { return codes_; }
  /// The e' H e of a row, when it was last rounded.
  float noise(int64_t row) const { return noises_[row]; }

 private:
  using PerRow = std::array<float, fast::widest_panel>;

  void round_panel(const Feedback& feedback, int64_t left, int64_t top, int64_t rows) {
    const int64_t size = std::ssize(feedback.order), corner = top * depth_ + left;
    // Each column of weights is replaced by its codes.
    std::vector<float> columns(size * rows), codes(size * rows);
    fast::simd().transpose_rows({&weights_[corner], depth_}, {columns.data(), rows}, size, rows);
    PerRow scales{}, zeros{}, noises{};
    substitute(feedback.factors, size, rows, [&](int64_t k, const float* corrections, float* errors) {
      if (k == 0 || parameters_.block_size > 0) load_parameters(top, rows, left + feedback.order[k], scales, zeros);
      float* const column = &columns[feedback.order[k] * rows];
      const auto [low, high] = limits_;
      const float importance = feedback.importances[k];
      for (int64_t row = 0; row < rows; ++row) {
        const float weight = column[row], wanted = weight + corrections[row];
        column[row] = nearest_code(std::min(std::max(low, wanted / scales[row] + zeros[row]), high));
        errors[row] = weight - (column[row] - zeros[row]) * scales[row];
        noises[row] += importance * (errors[row] + corrections[row]) * (errors[row] + corrections[row]);
      }
    });
    fast::simd().transpose_rows({columns.data(), rows}, {codes.data(), size}, rows, size);
    for (int64_t row = 0; row < rows; ++row) std::copy_n(&codes[row * size], size, &codes_[corner + row * depth_]);
    std::copy_n(noises.begin(), rows, &noises_[top]);
  }

  void load_parameters(int64_t top, int64_t rows, int64_t column, PerRow& scales, PerRow& zeros) const {
    const bool has_blocks = parameters_.block_size > 0, has_rows = parameters_.is_per_axis();
    for (int64_t row = top; row < top + rows; ++row) {
      const int64_t group = has_blocks ? (row * depth_ + column) / ggml_block_size : has_rows ? row : 0;
      scales[row - top] = parameters_.scales[group];
      zeros[row - top] = has_blocks ? 0 : static_cast<float>(parameters_.zero_points[group]);
    }
  }

  TypedTensor<float> weights_;
  const Quantization& parameters_;
  std::pair<float, float> limits_;
  int64_t depth_, width_ = fast::simd().panel_width;
  TypedTensor<int16_t> codes_;
  std::vector<float> noises_;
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
        if (const float noise = rounding.noise(top + row); noise < least[row])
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
  FeedbackRounding rounding(weights, parameters, format);
  const int64_t rows = weights.extents()[0] / moments.groups;
  for (const InputMoments::Block& block : moments.blocks) {
    const Feedback feedback = feedback_for(moments, block, is_centred, recipe);
    const int64_t group = block.first / moments.depth(), left = block.first % moments.depth();
    rounding.round(feedback, left, group * rows, rows);
  }
  return rounding.codes().converted(format.dtype);
}

}  // namespace circlet::quantizer
