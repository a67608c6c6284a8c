// Part of simd.cpp: windows that keep the channels apart.

/// `first(channel)` starts the result of a patch, and `next(result, x, index of x in the patch)` takes in each tap.
template <class First, class Next>
HWY_INLINE void fold_patches(const WindowTask& task, First first, Next next) {
  float* y = task.y;
  for (const int64_t row : task.x.rows) {
    for_each_pack<4>(task.channels, [&]<class P>(int64_t channel) CIRCLET_INLINED {
      P result = first.template operator()<P>(channel);
      int64_t index = channel;
      for (const int64_t run : task.x.runs) {
        const float* x = task.x.data + row + run;
        for (int64_t i = channel; i < task.x.run_length; i += task.channels, index += task.channels) {
          result = next(result, P::load(x + i), index);
        }
      }
      clamped(result, task.clamp).store(y + channel);
    });
    y += task.channels;
  }
}

void convolve_channels(const WindowTask& task) {
  fold_patches(
      task, [&]<class P>(int64_t channel) CIRCLET_INLINED { return P::load(task.bias + channel); },
      [&]<class P>(P sum, P x, int64_t i) CIRCLET_INLINED { return mul_add(x, P::load(task.weights + i), sum); });
}

void pool_maximum(const WindowTask& task) {
  fold_patches(
      task, []<class P>(int64_t) CIRCLET_INLINED { return P(-infinity); },
      []<class P>(P peak, P x, int64_t) CIRCLET_INLINED { return maximum(x, peak); });
}
