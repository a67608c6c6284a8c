// Part of simd.cpp: the innermost loops of a matrix product.

/// The sums of a tile, a row of the panel and a factor fill the vector registers, or its rows' pointers the others.
constexpr int64_t tallest_tile = HWY_ARCH_ARM_A64 || lanes == 16 ? 10 : 6;
using PanelRow = Pack<Floats, 2>;
constexpr int64_t panel_width = PanelRow::size;
static_assert(panel_width <= widest_panel);

/// Goes through the next panel in small steps, so that it arrives from memory while this one is used.
struct Scout {
  const char* place;
  int64_t step;

  HWY_INLINE void advance() {
    __builtin_prefetch(place, 0, 2);
    place += step;
  }
};

/// Unrolled any further, the loop makes GCC spill sums.
constexpr int64_t depth_per_step = 2;

/// sums + factors * a, where each 32 bits hold two int16 whose products are added to an int32.
HWY_INLINE Vector add_pair_products(Vector factors, Vector a, Vector sums) {
  const hn::RebindToSigned<Floats> words;
#if HWY_TARGET == HWY_SCALAR
  const auto x = std::bit_cast<std::array<int16_t, 2>>(hn::GetLane(factors)),
             y = std::bit_cast<std::array<int16_t, 2>>(hn::GetLane(a));
  const auto products = hn::Set(words, x[0] * y[0] + x[1] * y[1]);
#else
  const hn::Repartition<int16_t, Floats> halves;
  auto second = hn::Zero(words);
  const auto first = hn::ReorderWidenMulAccumulate(words, hn::BitCast(halves, factors), hn::BitCast(halves, a),
                                                   hn::Zero(words), second);
  const auto products = hn::RearrangeToOddPlusEven(first, second);
#endif
  auto total = hn::Add(hn::BitCast(words, sums), products);
#if HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
  // Otherwise GCC reassociates the sums, and then spills them.
  asm("" : "+v"(total.raw));
#endif
  return hn::BitCast(Floats(), total);
}

constexpr bool has_byte_products = HWY_TARGET == HWY_AVX3_DL;

template <Element Kind, class Row>
HWY_INLINE Row add_products_of(Row factors, Like<Row> a, Row sums) {
#if HWY_TARGET == HWY_AVX3_DL
  // Highway 1.0 has no operation for these two, and GCC 12 copies the sums around their intrinsics.
  if (Kind != Element::Float) {
    return Row::of([&](int64_t i) CIRCLET_INLINED {
      Vector sum = sums[i];
      if (Kind == Element::ByteQuad) asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a[i].raw), "v"(factors[i].raw));
      if (Kind == Element::Int16Pair) asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(a[i].raw), "v"(factors[i].raw));
      return sum;
    });
  }
#endif
  if (Kind == Element::Float) return mul_add(factors, a, sums);
  return Row::of([&](int64_t i) CIRCLET_INLINED { return add_pair_products(factors[i], a[i], sums[i]); });
}

template <Element Kind, class Row, int64_t Height>
HWY_INLINE void multiply_tile(const PanelTask& task, int64_t top, Scout& scout) {
  Row sums[Height];
  HWY_UNROLL(16)
  for (Row& sum : sums) sum = Row::load(task.bias);
  HWY_UNROLL(16)
  for (int64_t row = 0; row < Height; ++row) __builtin_prefetch(task.y[top + row], 1);
  const float* b = task.panel;
  const int64_t length = task.a.run_length;
  for (const int64_t run : task.a.runs) {
    const float* a[Height];
    HWY_UNROLL(16)
    for (int64_t row = 0; row < Height; ++row) a[row] = task.a.data + task.a.rows[top + row] + run;
    const auto add_products = [&](int64_t k) CIRCLET_INLINED {
      const Row factors = Row::load(b);
      b += panel_width;
      HWY_UNROLL(16)
      for (int64_t row = 0; row < Height; ++row) sums[row] = add_products_of<Kind>(factors, a[row][k], sums[row]);
    };
    int64_t k = 0;
    for (; k + depth_per_step <= length; k += depth_per_step) {
      scout.advance();
      HWY_UNROLL(2)
      for (int64_t i = 0; i < depth_per_step; ++i) add_products(k + i);
    }
    HWY_UNROLL(1)
    for (; k < length; ++k) add_products(k);
  }

  if (Kind == Element::Float && task.clamp != Clamp()) {
    HWY_UNROLL(16)
    for (Row& sum : sums) sum = clamped(sum, task.clamp);
  }
  // A panel that reaches past the last column is stored aside first.
  float aside[Height * Row::size];
  const Rows<float> y = task.columns == Row::size ? task.y.from(top) : Rows<float>{aside, Row::size};
  HWY_UNROLL(16)
  for (int64_t row = 0; row < Height; ++row) sums[row].store(y[row]);
  if (task.columns == Row::size) return;
  for (int64_t row = 0; row < Height; ++row) std::copy_n(y[row], task.columns, task.y[top + row]);
}

template <Element Kind, class Row, int64_t Height>
HWY_NOINLINE void multiply_tiles_of(const PanelTask& task, int64_t top, int64_t bottom, Scout& given) {
  Scout scout = given;
  for (; top < bottom; top += Height) multiply_tile<Kind, Row, Height>(task, top, scout);
  given = scout;
}

template <Element Kind, class Row, int64_t Tallest = tallest_tile>
HWY_INLINE void multiply_tiles(int64_t height, const PanelTask& task, int64_t top, int64_t bottom, Scout& scout) {
  if (height == Tallest) return multiply_tiles_of<Kind, Row, Tallest>(task, top, bottom, scout);
  if constexpr (Tallest > 1) multiply_tiles<Kind, Row, Tallest - 1>(height, task, top, bottom, scout);
}

template <Element Kind, class Row = PanelRow>
void multiply_panel(const PanelTask& task) {
  if constexpr (Kind == Element::Float && Row::size > lanes) {
    if (task.columns <= lanes) return multiply_panel<Kind, Pack<Floats, 1>>(task);
  }
  // The tiles are nearly equal, since a very low one has too few sums to keep the processor busy.
  const int64_t rows = std::ssize(task.a.rows), tiles = (rows + tallest_tile - 1) / tallest_tile;
  const int64_t height = rows / tiles, border = rows % tiles * (height + 1);
  constexpr int64_t cache_line = 64, bytes_per_step = depth_per_step * panel_width * sizeof(float);
  Scout scout{reinterpret_cast<const char*>(task.next_panel), std::min(bytes_per_step / tiles + 1, cache_line)};
  multiply_tiles<Kind, Row>(height + 1, task, 0, border, scout);
  multiply_tiles<Kind, Row>(height, task, border, rows, scout);
}

void multiply_quads([[maybe_unused]] const PanelTask& task) {
  if constexpr (has_byte_products) multiply_panel<Element::ByteQuad>(task);
}
