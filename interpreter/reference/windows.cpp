// Convolutions and pools.
#include <limits>

#include "interpreter/evaluate.h"
#include "interpreter/reference/kernels.h"
#include "interpreter/reference/numbers.h"
#include "interpreter/reference/sliding.h"

namespace circlet::reference {
namespace {

template <class Combine>
Tensors pool(const KernelCall& call, double identity, Combine combine, bool averages) {
  return on_floats(call.operand(0).dtype(), [&]<class T>() -> Tensors {
    const TypedTensor<T> x = call.read<T>(0), y = call.make<T>();
    const Sliding sliding(call, x.extents(), y.extents());
    const int64_t channels = x.extents()[3];
    std::vector<double> pooled;
    for (int64_t placement = 0; placement < sliding.placements(); ++placement) {
      pooled.assign(channels, identity);
      int64_t count = 0;
      sliding.for_each_tap(placement, [&](int64_t, int64_t pixel) {
        for (int64_t c = 0; c < channels; ++c) pooled[c] = combine(pooled[c], double{x[pixel * channels + c]});
        ++count;
      });
      for (int64_t c = 0; c < channels; ++c) y[placement * channels + c] = averages ? pooled[c] / count : pooled[c];
    }
    return {y};
  });
}

Tensors grouped_conv(const KernelCall& call, int64_t groups) {
  const auto parts = [&](const Tensor& x, double axis) {
    return evaluate(Op::Split, Tensors{Tensor::filled(DType::I32, {}, axis), x}, {attr::num_splits(groups)});
  };
  Tensors images = parts(call.operand(0), 3);
  const Tensors filters = parts(call.operand(1), 0);
  const Attributes attributes = call.attributes.with(attr::activation(Activation::None));
  for (int64_t i = 0; i < groups; ++i) images[i] = evaluate(Op::Conv2D, Tensors{images[i], filters[i]}, attributes)[0];
  return on_floats(call.operand(0).dtype(), [&]<class T>() {
    return with_bias(call, 2, TypedTensor<T>(evaluate(Op::Concatenation, images, {attr::axis(3)})[0]));
  });
}

}  // namespace

Tensors conv(const KernelCall& call) {
  const int64_t channels = call.operand(0).extents()[3], spanned = call.operand(1).extents()[3];
  if (channels != spanned) return grouped_conv(call, channels / spanned);
  return on_floats(call.operand(0).dtype(), [&]<class T>() {
    const TypedTensor<T> filter = call.read<T>(1), y = call.make<T>();
    const int64_t units = y.extents()[3];
    for_each_patch_matrix<T>(call, y.extents(), [&](const T* patches, int64_t first, int64_t rows) {
      multiply_by_transposed(patches, filter.data(), &y[first * units], rows, units, filter.size() / units);
    });
    return with_bias(call, 2, y);
  });
}

Tensors transpose_conv(const KernelCall& call) {
  return on_floats(call.operand(2).dtype(), [&]<class T>() {
    const TypedTensor<T> filter = call.read<T>(1), x = call.read<T>(2), y = call.make<T>();
    // The window slides over the result, and each pixel of the input is one placement.
    const Sliding sliding(call, y.extents(), x.extents());
    const int64_t channels = x.extents()[3], units = y.extents()[3], taps = sliding.taps();
    const TypedTensor<T> patches = patch_matrix<T>(call, sliding, units * taps);
    std::fill_n(y.data(), y.size(), 0);
    for (int64_t first = 0; first < sliding.placements(); first += patches.extents()[0]) {
      const int64_t rows = std::min(patches.extents()[0], sliding.placements() - first);
      multiply_by_transposed(x.data() + first * channels, filter.data(), patches.data(), rows, units * taps, channels);
      for (int64_t row = 0; row < rows; ++row) {
        sliding.for_each_tap(first + row, [&](int64_t tap, int64_t pixel) {
          for (int64_t u = 0; u < units; ++u) y[pixel * units + u] += patches[(row * units + u) * taps + tap];
        });
      }
    }
    return with_bias(call, 3, y);
  });
}

Tensors depthwise_conv(const KernelCall& call) {
  return on_floats(call.operand(0).dtype(), [&]<class T>() {
    const TypedTensor<T> x = call.read<T>(0), filter = call.read<T>(1), y = call.make<T>();
    const Sliding sliding(call, x.extents(), y.extents());
    const int64_t channels = x.extents()[3], units = y.extents()[3], multiplier = units / channels;
    std::fill_n(y.data(), y.size(), 0);
    for (int64_t placement = 0; placement < sliding.placements(); ++placement) {
      sliding.for_each_tap(placement, [&](int64_t tap, int64_t pixel) {
        for (int64_t m = 0; m < multiplier; ++m) {
          const T *input = &x[pixel * channels], *weights = &filter[tap * units + m];
          T* sums = &y[placement * units + m];
          for (int64_t c = 0; c < channels; ++c) sums[c * multiplier] += input[c] * weights[c * multiplier];
        }
      });
    }
    return with_bias(call, 2, y);
  });
}

Tensors average_pool(const KernelCall& call) { return pool(call, 0, plus, true); }
Tensors max_pool(const KernelCall& call) { return pool(call, -std::numeric_limits<double>::infinity(), larger, false); }

}  // namespace circlet::reference
