// A unary operator on 8 or 16 bits is a table of all its results.
#include <numbers>

#include "interpreter/integer/kernels.h"
#include "ir/analysis/ranges.h"

namespace circlet::integer {
namespace {

using RealFunction = std::function<float(float)>;
using Entry = std::function<int32_t(int32_t)>;

float gelu_of(float x, bool approximate) {
  constexpr auto sqrt_half = static_cast<float>(1 / std::numbers::sqrt2),
                 slope = static_cast<float>(std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
  return 0.5F * x * (approximate ? 1 + std::tanh(slope * (x + 0.044715F * x * x * x)) : std::erfc(x * -sqrt_half));
}

/// For the operators whose tables LiteRT samples from the function itself.
RealFunction sampled_function(const Node& node) {
  const Type& result = node.output()->type;
  const Interval limits = whole_numbers_of(result.dtype);
  const auto real = [&](double code) {
    return static_cast<float>(code - static_cast<double>(zero_point_of(result))) * scale_of(result);
  };
  switch (node.op) {
    case Op::Exp: return [](float x) { return std::exp(x); };
    case Op::Elu: return [](float x) { return x < 0 ? std::expm1(x) : x; };
    case Op::Gelu:
      return [approximate = node.attributes[attr::approximate]](float x) { return gelu_of(x, approximate); };
    case Op::Log: return [lowest = real(limits.low)](float x) { return x > 0 ? std::log(x) : lowest; };
    case Op::Rsqrt: return [highest = real(limits.high)](float x) { return x > 0 ? 1 / std::sqrt(x) : highest; };
    default: break;
  }
  // For 16 bits LiteRT has a fixed table instead, which follows from no formula.
  if (result.dtype == DType::I16) return {};
  if (node.op == Op::Logistic) return [](float x) { return 1 / (1 + std::exp(-x)); };
  if (node.op == Op::Tanh) return [](float x) { return std::tanh(x); };
  return {};
}

/// LiteRT computes x and its gate in 16 bits, with 7 bits below the input's scale.
Entry hard_swish_entry(float from, int32_t zero, float to, const Saturation& saturate) {
  const Multiplier to_result = Multiplier::of(from / 128 / to), to_gate = Multiplier::of(from / 128 / (3.0F / 32768));
  if (to_result.exponent > 0) return {};
  const auto word = [](int64_t x) { return static_cast<int32_t>(std::clamp<int64_t>(x, INT16_MIN, INT16_MAX)); };
  const auto times = [=](int32_t x, const Multiplier& factor) {
    return word((x * word((int64_t{factor.mantissa} + (1 << 15)) >> 16) + (1 << 14)) >> 15);
  };
  return [=](int32_t code) {
    const int32_t x = (code - zero) * 128, shift = to_gate.exponent;
    const int32_t gate = shift > 0 ? word(int64_t{2} * times(word(int64_t{x} << (shift - 1)), to_gate))
                                   : shifted_right(times(x, to_gate), -shift);
    return saturate(shifted_right((gate + 32768) / 2 * times(x, to_result) / 32768, -to_result.exponent));
  };
}

Entry entry_of(const Node& node) {
  const Type& input = node.inputs[0]->type;
  const float from = scale_of(input), to = scale_of(node.output()->type);
  const auto zero = static_cast<int32_t>(zero_point_of(input));
  const Saturation saturate = saturation_of(node);
  const Multiplier ratio = Multiplier::of(double{from} / to);
  switch (node.op) {
    case Op::Quantize:
    case Op::Relu:
    case Op::Relu6:
    case Op::Relu0To1:
    case Op::ReluN1To1: return [=](int32_t x) { return saturate(ratio(x - zero)); };
    case Op::Abs: return [=](int32_t x) { return saturate(ratio(std::abs(x - zero))); };
    case Op::HardSwish: return input.dtype == DType::I16 ? nullptr : hard_swish_entry(from, zero, to, saturate);
    case Op::LeakyRelu:
      return [=, slope = Multiplier::of(double{from} * node.attributes[attr::alpha] / to)](int32_t x) {
        return saturate((x < zero ? slope : ratio)(x - zero));
      };
    default: break;
  }
  const RealFunction function = sampled_function(node);
  if (!function) return {};
  if (input.dtype == DType::I16) return InterpolatedTable(from, zero, to, function);
  return [=](int32_t x) { return saturate(std::round(function(from * static_cast<float>(x - zero)) * (1 / to))); };
}

}  // namespace

template <class Real>
InterpolatedTable::InterpolatedTable(Real input_scale, int32_t input_zero, Real output_scale,
                                     const std::function<Real(Real)>& function) {
  constexpr int segments = 512;
  const Real first = input_scale * static_cast<Real>(INT16_MIN - input_zero),
             last = input_scale * static_cast<Real>(INT16_MAX - input_zero);
  const Real step = (last - first) / segments, gain = 65536 / (output_scale * INT16_MAX - output_scale * INT16_MIN);
  const auto add = [&](Real sample) {
    samples_.push_back(static_cast<int32_t>(std::fmax(std::fmin(sample, INT16_MAX), INT16_MIN)));
  };
  for (int i = 0; i < segments; ++i) {
    const Real x = first + static_cast<Real>(i) * step, sample = std::round(function(x) * gain);
    // Each sample moves by half of what interpolation would miss in the middle of its segment.
    const Real chord = std::round((function(first + static_cast<Real>(i + 1) * step) * gain + sample) / 2);
    add(sample - std::round((chord - std::round(function(x + step / 2) * gain)) / 2));
  }
  add(std::round(function(last) * gain));
}

template InterpolatedTable::InterpolatedTable(double, int32_t, double, const std::function<double(double)>&);

int32_t InterpolatedTable::operator()(int32_t x) const {
  const int32_t base = samples_[256 + (x >> 7)], slope = static_cast<int16_t>(samples_[257 + (x >> 7)] - base);
  return static_cast<int16_t>(base + ((slope * (x & 127) + 64) >> 7));
}

std::vector<int32_t> table_of(const Node& node) {
  const Entry entry = node.inputs.size() == 1 ? entry_of(node) : nullptr;
  const auto [low, high] = whole_numbers_of(node.inputs[0]->type.dtype);
  std::vector<int32_t> table;
  for (auto x = static_cast<int32_t>(low); entry && x <= high; ++x) table.push_back(entry(x));
  return table;
}

Kernel map(const Node& node) {
  const Entry entry = node.inputs.size() == 1 ? entry_of(node) : nullptr;
  if (!entry) return {};
  // A few elements do not repay the time and the memory of a table.
  const Type& input = node.inputs[0]->type;
  const bool is_small = input.shape.is_static() && input.shape.elements().value() < (1 << bit_width(input.dtype)) / 2;
  return [entry, table = is_small ? std::vector<int32_t>() : table_of(node)](const KernelCall& call) -> Tensors {
    const Tensor result = call.make();
    dispatch<int8_t, uint8_t, int16_t>(call.operand(0).dtype(), [&]<class From>() {
      dispatch<int8_t, uint8_t, int16_t>(result.dtype(), [&]<class To>() {
        const auto fill = [&](auto of) {
          std::ranges::transform(call.operand(0).as<From>(), result.as<To>().begin(),
                                 [&](From x) { return static_cast<To>(of(x)); });
        };
        if (table.empty()) return fill(std::cref(entry));
        fill([at_zero = table.data() - std::numeric_limits<From>::min()](From x) { return at_zero[x]; });
      });
    });
    return {result};
  };
}

}  // namespace circlet::integer
