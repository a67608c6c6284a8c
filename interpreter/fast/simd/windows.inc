// Part of simd.cpp: windows that keep the channels apart.

/// `Count` placements go together, so that each weight is loaded once for all of them.
template <int64_t Count, class First, class Next>
HWY_INLINE void fold_placements(const WindowTask& task, int64_t start, First first, Next next) {
  for_each_pack<Count == 1 ? 4 : 2>(task.channels, [&]<class P>(int64_t channel) CIRCLET_INLINED {
    P results[Count];
    HWY_UNROLL(8)
    for (P& result : results) result = first.template operator()<P>(channel);
    for (int64_t row = 0; row < task.down.count; ++row) {
      int64_t tap = row * task.down.x_stride + channel, weight = row * task.down.weight_stride + channel;
      for (int64_t column = 0; column < task.across.count; ++column) {
        HWY_UNROLL(8)
        for (int64_t i = 0; i < Count; ++i) results[i] = next(results[i], P::load(task.x[start + i] + tap), weight);
        tap += task.across.x_stride;
        weight += task.across.weight_stride;
      }
    }
    HWY_UNROLL(8)
    for (int64_t i = 0; i < Count; ++i)
      clamped(results[i], task.clamp).store(task.y + (start + i) * task.channels + channel);
  });
}

/// `first(channel)` starts a result, and `next(result, x, index of its weight)` takes in each tap.
template <class First, class Next>
HWY_INLINE void fold_windows(const WindowTask task, First first, Next next) {
  constexpr int64_t group = 4;
  int64_t start = 0;
  for (; start + group <= task.placements; start += group) fold_placements<group>(task, start, first, next);
  for (; start < task.placements; ++start) fold_placements<1>(task, start, first, next);
}

void convolve_channels(const WindowTask& task) {
  const float *weights = task.weights, *bias = task.bias;
  fold_windows(
      task, [=]<class P>(int64_t channel) CIRCLET_INLINED { return P::load(bias + channel); },
      [=]<class P>(P sum, P x, int64_t i) CIRCLET_INLINED { return mul_add(x, P::load(weights + i), sum); });
}

/// With the window known, a line of its weights stays in registers, and each pixel is loaded once for all of a group's
/// placements that cover it.
template <int64_t Taps, int64_t Stride>
void convolve_line(const LineTask& line) {
  const WindowTask task = line.window;
  constexpr int64_t group = 7, span = (group - 1) * Stride + Taps;
  const int64_t next_group = group * task.channels;
  for (int64_t start = 0; start < task.placements; start += group) {
    const int64_t left = start * Stride - line.left_padding, first = -left, last = line.pixels - left;
    const int64_t count = task.placements - start;
    for_each_pack<vector_registers / 16>(task.channels, [&]<class P>(int64_t channel) CIRCLET_INLINED {
      P sums[group];
      HWY_UNROLL(8)
      for (P& sum : sums) sum = P::load(task.bias + channel);
      for (int64_t row = 0; row < task.down.count; ++row) {
        P weights[Taps];
        const float* weight = opaque(task.weights + row * task.down.weight_stride + channel);
        HWY_UNROLL(8)
        for (P& each : weights) each = opaque(P::load(std::exchange(weight, opaque(weight + task.channels))));
        const bool is_new = row + Stride >= task.down.count;
        const float* pixel = opaque(task.x.data + left * task.channels + row * task.down.x_stride + channel);
        HWY_UNROLL(32)
        for (int64_t column = 0; column < span; ++column, pixel = opaque(pixel + task.channels)) {
          if (column >= last) break;
          if (column < Taps / 2 && column < first) continue;
          const P x = opaque(P::load(pixel));
          if (is_new && column < group * Stride) P::prefetch(pixel + Stride * next_group);
          HWY_UNROLL(8)
          for (int64_t i = 0; i < group; ++i) {
            const int64_t tap = column - i * Stride;
            if (0 <= tap && tap < Taps) sums[i] = mul_add(x, weights[tap], sums[i]);
          }
        }
      }
      float* y = opaque(task.y + start * task.channels + channel);
      HWY_UNROLL(8)
      for (int64_t i = 0; i < group; ++i, y = opaque(y + task.channels)) {
        if (i < count) clamped(sums[i], task.clamp).store(y);
        P::prefetch(y + next_group);
      }
    });
  }
}

LineLoop line_loop(int64_t taps_across, int64_t stride) {
  if (taps_across == 3 && stride <= 2) return stride == 1 ? convolve_line<3, 1> : convolve_line<3, 2>;
  if (taps_across == 5 && stride <= 2) return stride == 1 ? convolve_line<5, 1> : convolve_line<5, 2>;
  return taps_across == 7 && stride == 1 ? convolve_line<7, 1> : nullptr;
}

void pool_maximum(const WindowTask& task) {
  fold_windows(
      task, []<class P>(int64_t) CIRCLET_INLINED { return P(-infinity); },
      []<class P>(P peak, P x, int64_t) CIRCLET_INLINED { return maximum(x, peak); });
}

/// Each word holds four bytes, and the clamp is on those.
template <class T>
void pool_byte_maximum(const WindowTask& given) {
  const WindowTask task = given;
  for (int64_t placement = 0; placement < task.placements; ++placement) {
    for_each_pack<1, T>(4 * task.channels, [&]<class P>(int64_t i) CIRCLET_INLINED {
      P peak = static_cast<T>(task.clamp.low);
      for (int64_t row = 0; row < task.down.count; ++row) {
        const float* tap = task.x[placement] + row * task.down.x_stride;
        for (int64_t column = 0; column < task.across.count; ++column, tap += task.across.x_stride)
          peak = maximum_of_numbers(peak, P::load(reinterpret_cast<const T*>(tap) + i));
      }
      minimum_of_numbers(peak, static_cast<T>(task.clamp.high))
          .store(reinterpret_cast<T*>(task.y + placement * task.channels) + i);
    });
  }
}
