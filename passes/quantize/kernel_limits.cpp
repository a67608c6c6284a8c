#include "passes/quantize/kernel_limits.h"

#include <algorithm>
#include <cmath>

#include "ir/analysis/constants.h"
#include "ir/analysis/ranges.h"
#include "passes/legalize/decompose/table.h"
#include "quantize/kernels.h"

namespace circlet {
namespace {

bool compares_floats(const Node& node) {
  return has(node.op, Trait::Elementwise) && node.inputs.size() == 2 && node.inputs[0]->type.dtype == DType::F32 &&
         node.output()->type.dtype == DType::Bool;
}

class KernelLimits {
 public:
  KernelLimits(const Match& m, DType dtype, const Target& target, QuantizationState& state)
      : m_(m), dtype_(dtype), target_(target), state_(state), recipe_(state.recipe.kernels) {}

  Expr rewritten() const {
    switch (m_.root().op) {
      case Op::Rsqrt:
      case Op::Log: return steep_function();
      case Op::Div: return guarded_division();
      case Op::Softmax: return loses_weight_to_far_elements() ? decomposed("softmax_by_exp") : Expr();
      case Op::LogSoftmax: return leaves_fixed_range() ? decomposed("log_softmax_by_sum") : Expr();
      case Op::Cast: return saturating_cast();
      default: return comparison_at_a_usual_scale();
    }
  }

 private:
  Interval seen(Expr x) const {
    if (!x.is_constant()) return state_.statistics.of(*x.value())->range.extremes();
    const auto [low, high] = std::ranges::minmax(concatenated(x.tensor().to_doubles(), {0}));
    return {low, high};
  }

  /// What one code is worth in a tensor of such values.
  double resolution(const Interval& range) const {
    return range.high * (dtype_ == DType::I16 ? state_.recipe.ranges.wide_headroom / INT16_MAX : 1.0 / UINT8_MAX);
  }

  Expr settled(Expr x) const {
    state_.settled.insert(x.value()->name);
    return x;
  }

  /// Range reduction. For any r, rsqrt(x) = r * rsqrt(x r^2) and log(x) = log(x r^2) - 2 log(r). With r about
  /// rsqrt(x + offset), the large values of x r^2 stay below 1, and the small ones move up to where the table is exact.
  Expr steep_function() const {
    const Op op = m_.root().op;
    const Interval range = seen(m_.input(0));
    const double least = std::max(range.low, resolution(range));
    const bool reduces = dtype_ == DType::I16 && range.high > least * recipe_.max_spread_of_table;
    if (range.low < 0 || (!reduces && least == range.low)) return {};
    // The function's values below the first code would set the range of its result, and cannot come about.
    state_.statistics.tensors.erase(m_.root().output()->name);
    const Expr x = least > range.low ? maximum(m_.input(0), least) : m_.input(0);
    if (!reduces) return settled(apply(op, x));
    const Expr r = settled(rsqrt(x + range.high * recipe_.reduction_offset)),
               of_reduced = settled(apply(op, x * r * r));
    return op == Op::Rsqrt ? r * of_reduced : of_reduced + settled(log(r)) * -2;
  }

  /// A model's own bound on a divisor, such as 1e-12, would round to 0.
  Expr guarded_division() const {
    Expr divisor = m_.input(1);
    if (divisor.is_constant() || seen(divisor).low < 0) return {};
    const double least = resolution(seen(divisor));
    const Node* guard = divisor.value()->producer;
    const auto is_tiny = [&](const Value* x) { return constant_scalar(*x).value_or(least) < least; };
    const bool is_guarded =
        guard && (guard->op == Op::Sqrt || guard->op == Op::SelectV2 || guard->op == Op::BroadcastTo ||
                  ((guard->op == Op::Maximum || guard->op == Op::Add) && std::ranges::any_of(guard->inputs, is_tiny)));
    if (!is_guarded && seen(divisor).low >= least) return {};
    return settled(m_.builder().add(Op::Div, {m_.input(0), maximum(divisor, least)}, m_.root().attributes));
  }

  bool loses_weight_to_far_elements() const {
    return dtype_ == DType::I16 && state_.statistics.of(*m_.root().inputs[0])->far_elements > recipe_.max_far_elements;
  }

  bool leaves_fixed_range() const {
    const Type fixed{dtype_, {}, shared(target_.fixed_quantization(Op::LogSoftmax, dtype_))};
    return dtype_ != state_.precisions.of(&m_.root()) ||
           seen(m_.result()).low * recipe_.fixed_range_headroom < covered_by(fixed).low;
  }

  Expr decomposed(std::string_view row) const { return decomposition_named(row).rewrite(m_).results.at(0); }

  /// Beyond the calibrated values it would wrap. A mask of zeros and ones is trusted.
  Expr saturating_cast() const {
    const Interval codes = whole_numbers_of(dtype_), possible = range_of(*m_.root().inputs[0]).value_or(Interval());
    if (codes.holds(possible) || seen(m_.result()).magnitude() <= 1) return {};
    Expr x = m_.input(0);
    if (possible.low < codes.low) x = maximum(x, codes.low);
    if (possible.high > codes.high) x = minimum(x, codes.high);
    return settled(cast(x, DType::F32));
  }

  /// LiteRT compares 256 times the real values as whole numbers, and only at scales below 1.
  Expr comparison_at_a_usual_scale() const {
    constexpr Interval usual{0.5, 128};
    const double width = hull(hull(seen(m_.input(0)), seen(m_.input(1))), {0, 0}).width();
    if (dtype_ == DType::I16 || width == 0 || usual.contains(width)) return {};
    const double factor = std::exp2(std::floor(std::log2(usual.high / width)));
    return settled(apply(m_.root().op, m_.input(0) * factor, m_.input(1) * factor));
  }

  const Match& m_;
  DType dtype_;
  const Target& target_;
  QuantizationState& state_;
  const quantizer::Recipe::Kernels& recipe_;
};

}  // namespace

bool has_kernel_limits(const Node& node) {
  using enum Op;
  if (!quantizer::is_float_computation(node)) return false;
  const bool casts_integers = node.op == Cast && is_integer(node.inputs[0]->type.dtype) && !node.is_quantized();
  return std::ranges::count(std::array{Rsqrt, Log, Div, Softmax, LogSoftmax}, node.op) > 0 || casts_integers ||
         compares_floats(node);
}

Expr within_kernel_limits(const Match& m, DType dtype, const Target& target, QuantizationState& state) {
  return KernelLimits(m, dtype, target, state).rewritten();
}

}  // namespace circlet
