// Part of simd.cpp: products with weights that are quantized in blocks.

template <int Bits>
HWY_INLINE void multiply_blocks_of(const BlockTask& task) {
  using Columns = Pack<Floats, std::min<int64_t>(4, block_panel_width / lanes)>;
  constexpr int codes_in_word = 32 / Bits;
  for (int64_t left = 0; left < block_panel_width; left += Columns::size) {
    const float* x = task.x;
    const int32_t* words = task.words + left;
    Columns total = 0;
    for (int64_t block = 0; block < task.blocks; ++block) {
      Columns sum = 0;
      for (int64_t k = 0; k < task.block_size; k += codes_in_word, x += codes_in_word, words += block_panel_width) {
        constexpr int64_t ahead = 512;
        __builtin_prefetch(words + ahead);
        __builtin_prefetch(words + ahead + block_panel_width / 2);
        [&]<int... Code>(std::integer_sequence<int, Code...>) CIRCLET_INLINED {
          const auto weights = [&]<int Above>() CIRCLET_INLINED {
            return Columns::of([&](int64_t i) CIRCLET_INLINED {
              return hn::ConvertTo(
                  Floats(), hn::ShiftRight<32 - Bits>(hn::ShiftLeft<Above>(hn::LoadU(Words(), words + i * lanes))));
            });
          };
          ((sum = mul_add(weights.template operator()<32 - Bits - Code * Bits>(), x[Code], sum)), ...);
        }(std::make_integer_sequence<int, codes_in_word>());
      }
      total = mul_add(sum, Columns::load(task.scales + block * block_panel_width + left), total);
    }
    total.store(task.y + left);
  }
}

void multiply_blocks(const BlockTask& task) {
  return task.bits == 4 ? multiply_blocks_of<4>(task) : multiply_blocks_of<8>(task);
}
