// Part of simd.cpp: the innermost loops of a matrix product.

/// The sums of a tile, a row of the panel and a factor fill the vector registers.
constexpr int64_t tallest_tile = 6;
using PanelRow = Pack<Floats, vector_registers / 8>;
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
  return hn::BitCast(Floats(), opaque(hn::Add(hn::BitCast(words, sums), products)));
}

/// What the rows of a product of quads hold, if the instruction set may have one.
constexpr std::optional<DType> quad_type = HWY_TARGET == HWY_AVX3_DL ? std::optional(DType::U8)
                                           : is_aarch64              ? std::optional(DType::I8)
                                                                     : std::nullopt;

template <Element Kind, class Row>
HWY_INLINE Row add_products_of(Row factors, Like<Row> a, Row sums) {
  // Highway 1.0 has no operation for these, and GCC 12 copies the sums around their intrinsics.
  if (Kind == Element::ByteQuad || (Kind == Element::Int16Pair && HWY_TARGET == HWY_AVX3_DL)) {
    return Row::of([&](int64_t i) CIRCLET_INLINED {
      Vector sum = sums[i];
#if HWY_TARGET == HWY_AVX3_DL
      if (Kind == Element::ByteQuad) asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a[i].raw), "v"(factors[i].raw));
      if (Kind == Element::Int16Pair) asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(a[i].raw), "v"(factors[i].raw));
#elif HWY_ARCH_ARM_A64 && HWY_TARGET == HWY_NEON
      asm(CIRCLET_ALLOW_SDOT "sdot %0.4s, %1.16b, %2.16b" : "+w"(sum.raw) : "w"(a[i].raw), "w"(factors[i].raw));
#endif
      return sum;
    });
  }
  if (Kind == Element::Float) return mul_add(factors, a, sums);
  return Row::of([&](int64_t i) CIRCLET_INLINED { return add_pair_products(factors[i], a[i], sums[i]); });
}

template <Element Kind, class Row, int64_t Height>
HWY_INLINE void multiply_tile(const PanelTask& task, int64_t top, Scout& scout) {
  Row sums[Height];
  const float* a[Height];
  HWY_UNROLL(16)
  for (int64_t row = 0; row < Height; ++row) {
    sums[row] = Row::load(task.bias);
    a[row] = task.a.data + task.a.rows[top + row];
    if (Kind == Element::Float) Row::prefetch(task.y[top + Height + row]);
  }
  const float* b = task.panel;
  const auto add_products = [&](int64_t k) CIRCLET_INLINED {
    const Row factors = Row::load(b);
    b += panel_width;
    HWY_UNROLL(16)
    for (int64_t row = 0; row < Height; ++row) sums[row] = add_products_of<Kind>(factors, a[row][k], sums[row]);
  };
  // Unrolled any further, the loop makes GCC spill sums.
  for (int64_t k : task.a.runs) {
    const int64_t end = k + task.a.run_length;
    if (task.a.run_length % 2 == 1) add_products(k++);
    HWY_UNROLL(1)
    for (; k < end; k += 2) {
      scout.advance();
      add_products(k);
      add_products(k + 1);
    }
  }

  const Rows<float> y = task.y.from(top);
  const int64_t columns = task.columns;
  if (const Clamp clamp = task.clamp; Kind == Element::Float && clamp != Clamp()) {
    HWY_UNROLL(16)
    for (Row& sum : sums) sum = clamped(sum, clamp);
  }
  if (Kind != Element::Float || columns == Row::size) {
    HWY_UNROLL(16)
    for (int64_t row = 0; row < Height; ++row) sums[row].store(y[row]);
  } else {
    const auto last = hn::FirstN(Floats(), columns - (Row::size - lanes));
    HWY_UNROLL(16)
    for (int64_t row = 0; row < Height; ++row) sums[row].store_with_last(last, y[row]);
  }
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
  if constexpr (Row::size > lanes) {
    if (task.columns <= Row::size - lanes) return multiply_panel<Kind, Pack<Floats, Row::size / lanes - 1>>(task);
  }
  // The tiles are nearly equal, since a very low one has too few sums to keep the processor busy.
  const int64_t rows = std::ssize(task.a.rows), tiles = (rows + tallest_tile - 1) / tallest_tile;
  const int64_t height = rows / tiles, border = rows % tiles * (height + 1);
  constexpr int64_t cache_line = 64, bytes_per_step = 2 * panel_width * sizeof(float);
  Scout scout{reinterpret_cast<const char*>(task.next_panel), std::min(bytes_per_step / tiles + 1, cache_line)};
  multiply_tiles<Kind, Row>(height + 1, task, 0, border, scout);
  multiply_tiles<Kind, Row>(height, task, border, rows, scout);
}

template <bool MayHave = quad_type.has_value()>
PanelLoop quad_loop() {
#if HWY_ARCH_ARM_A64
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) == 0) return nullptr;
#endif
  if constexpr (MayHave) return multiply_panel<Element::ByteQuad>;
  return nullptr;
}
