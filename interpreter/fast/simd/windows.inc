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

void pool_maximum(const WindowTask& task) {
  fold_windows(
      task, []<class P>(int64_t) CIRCLET_INLINED { return P(-infinity); },
      []<class P>(P peak, P x, int64_t) CIRCLET_INLINED { return maximum(x, peak); });
}
