// The one use of Highway, which includes this file again for each instruction set.
#include "interpreter/fast/simd/simd.h"

#include <sys/auxv.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>
#include <optional>
#include <utility>

// SSSE3 is not worth its compile time, and the vectors of SVE cannot be kept in arrays.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
// AVX-512 with the instruction that multiplies bytes.
#define HWY_WANT_AVX3_DL
// Arm's is chosen at run time, but the GNU assembler takes it only for an architecture that has it.
#ifdef __ARM_FEATURE_DOTPROD
#define CIRCLET_ALLOW_SDOT ""
#else
#define CIRCLET_ALLOW_SDOT ".arch armv8.2-a+dotprod; "
#endif
#define HWY_TARGET_INCLUDE "interpreter/fast/simd/simd.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace circlet::fast::HWY_NAMESPACE {

#include "interpreter/fast/simd/vectors.inc"
// After vectors.inc.
#include "interpreter/fast/simd/functions.inc"
#include "interpreter/fast/simd/multiply.inc"
#include "interpreter/fast/simd/sums.inc"
// After those.
#include "interpreter/fast/simd/blocks.inc"
#include "interpreter/fast/simd/elementwise.inc"
#include "interpreter/fast/simd/integers.inc"
#include "interpreter/fast/simd/move.inc"
#include "interpreter/fast/simd/normalize.inc"
#include "interpreter/fast/simd/rescale.inc"
#include "interpreter/fast/simd/softmax.inc"
#include "interpreter/fast/simd/statistics.inc"
#include "interpreter/fast/simd/windows.inc"
#include "interpreter/fast/simd/winograd.inc"

const Simd* loops() {
  static const Simd all{.map_loop = map_loop,
                        .combine_loop = combine_loop,
                        .softmax_rows = softmax_rows,
                        .copy_rows = copy_rows,
                        .transpose_rows = transpose_rows,
                        .normalize_rows = normalize_rows,
                        .sum_columns = sum_columns,
                        .affine_columns = affine_columns,
                        .sum_row = sum_row,
                        .add_row = add_row,
                        .summarize = summarize,
                        .extremes_of_groups = extremes_of_groups,
                        .observe_row = observe_row,
                        .squared_distance = squared_distance,
                        .multiply_panel = multiply_panel<Element::Float>,
                        .multiply_pairs = multiply_panel<Element::Int16Pair>,
                        .multiply_quads = quad_loop(),
                        .quad_type = quad_type.value_or(DType::U8),
                        .panel_width = panel_width,
                        .convolve_channels = convolve_channels,
                        .line_loop = line_loop,
                        .pool_maximum = pool_maximum,
                        .pool_int8_maximum = pool_byte_maximum<int8_t>,
                        .pool_uint8_maximum = pool_byte_maximum<uint8_t>,
                        .spread_tile = spread_tile<float>,
                        .collect_tile = collect_tile,
                        .spread_integer_tile = spread_tile<int16_t>,
                        .collect_integer_tile = collect_integer_tile,
                        .widen_codes = widen_codes,
                        .flip_bytes = flip_bytes,
                        .rescale_sums = rescale_sums,
                        .add_codes = combine_codes<integer::Addition>,
                        .multiply_codes = combine_codes<integer::Multiplication>,
                        .quantize = quantize_floats,
                        .dequantize = dequantize_codes,
                        .multiply_blocks = multiply_blocks};
  return &all;
}

}  // namespace circlet::fast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace circlet::fast {

HWY_EXPORT(loops);

const Simd& simd() { return *HWY_DYNAMIC_DISPATCH(loops)(); }

void for_each_instruction_set(const std::function<void(std::string_view)>& work) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    work(hwy::TargetName(target));
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace circlet::fast
#endif
