// The one use of Highway, which includes this file again for each instruction set.
#include "interpreter/fast/simd.h"

#include <algorithm>
#include <cmath>

// SSSE3 is not worth its compile time, and the vectors of SVE cannot be kept in arrays.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#define HWY_TARGET_INCLUDE "interpreter/fast/simd.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace circlet::fast::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
constexpr int64_t lanes = hn::MaxLanes(Floats());

#include "interpreter/fast/simd_multiply.inc"
#include "interpreter/fast/simd_normalize.inc"

Simd loops() { return {normalize_rows, multiply_panel, panel_width}; }

}  // namespace circlet::fast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace circlet::fast {

HWY_EXPORT(loops);

Simd simd() { return HWY_DYNAMIC_DISPATCH(loops)(); }

void for_each_instruction_set(const std::function<void(std::string_view)>& work) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    work(hwy::TargetName(target));
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace circlet::fast
#endif
