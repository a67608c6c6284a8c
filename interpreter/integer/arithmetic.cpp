// Operators of two operands, pads, pools and reductions.
#include <bit>

#include "interpreter/evaluate.h"
#include "interpreter/integer/kernels.h"
#include "interpreter/reference/sliding.h"
#include "interpreter/reference/strided.h"

namespace circlet::integer {
namespace {

float operand_scale(const Node& node, size_t operand) { return scale_of(node.inputs[operand]->type); }
float result_scale(const Node& node) { return scale_of(node.output()->type); }
int32_t operand_zero(const Node& node, size_t operand) {
  return static_cast<int32_t>(zero_point_of(node.inputs[operand]->type));
}

template <class Formula>
Kernel broadcasting(Formula formula) {
  return [formula](const KernelCall& call) -> Tensors {
    const TypedTensor<int32_t> a = call.read<int32_t>(0), b = call.read<int32_t>(1), y = call.make<int32_t>();
    const auto strides = [&](const Tensor& x) { return reference::broadcast_strides(x.extents(), y.rank()); };
    int32_t* next = y.data();
    for (reference::Walk walk(y.extents(), {strides(a), strides(b)}); walk; walk.next()) {
      for (int64_t i = 0; i < walk.length(); ++i) *next++ = formula(a[walk.at(0, i)], b[walk.at(1, i)]);
    }
    return {y};
  };
}

Addition aligned_operands(const Node& node, int32_t headroom) {
  const double common = 2 * std::max(operand_scale(node, 0), operand_scale(node, 1)),
               fine = std::ldexp(common, -headroom);
  return {operand_zero(node, 0),
          operand_zero(node, 1),
          headroom,
          Multiplier::of(operand_scale(node, 0) / common),
          Multiplier::of(operand_scale(node, 1) / common),
          Multiplier::of((node.op == Op::SquaredDifference ? fine * fine : fine) / result_scale(node)),
          node.op == Op::Add ? 1 : -1,
          saturation_of(node)};
}

}  // namespace

Addition addition_of(const Node& node) {
  return aligned_operands(node, node.output()->type.dtype == DType::I16 ? 15 : 20);
}

Multiplication multiplication_of(const Node& node) {
  return {operand_zero(node, 0), operand_zero(node, 1),
          Multiplier::of(double{operand_scale(node, 0)} * operand_scale(node, 1) / result_scale(node)),
          saturation_of(node)};
}

Kernel arithmetic(const Node& node) {
  if (node.op == Op::Add || node.op == Op::Sub) return broadcasting(addition_of(node));
  if (node.op == Op::Mul) return broadcasting(multiplication_of(node));
  if (node.output()->type.dtype == DType::I16) return {};
  if (node.op == Op::Prelu) {
    return broadcasting([slope = multiplication_of(node),
                         one = Multiplier::of(operand_scale(node, 0) / result_scale(node))](int32_t x, int32_t alpha) {
      return x < slope.zero_a ? slope(x, alpha) : slope.saturate(one(x - slope.zero_a));
    });
  }
  return broadcasting([p = aligned_operands(node, 7)](int32_t x, int32_t y) {
    const int32_t difference = p.a((x - p.zero_a) << p.headroom) - p.b((y - p.zero_b) << p.headroom);
    return p.saturate(p.sum(difference * difference));
  });
}

Kernel pad(const Node& node) {
  if (!shares_scale(node)) return {};
  return [zero = operand_zero(node, 0)](const KernelCall& call) {
    const Tensor& x = call.operand(0);
    return evaluate(Op::PadV2,
                    Tensors{x, call.operand(1), call.has(2) ? call.operand(2) : Tensor::filled(x.dtype(), {}, zero)},
                    {});
  };
}

Kernel pool(const Node& node) {
  if (!shares_scale(node)) return {};
  return [limits = saturation_of(node)](const KernelCall& call) -> Tensors {
    const Tensor result = call.make();
    const Sliding sliding(call, call.operand(0).extents(), result.extents());
    const int64_t channels = result.extents()[3];
    dispatch<int8_t, uint8_t, int16_t>(result.dtype(), [&]<class T>() {
      const T* const x = call.operand(0).as<T>().data();
      std::vector<int64_t> sums(channels);
      for (int64_t placement = 0; placement < sliding.placements(); ++placement) {
        T* const y = result.as<T>().data() + placement * channels;
        std::fill_n(y, channels, static_cast<T>(limits.low));
        int64_t count = 0;
        sliding.for_each_tap(placement, [&, width = channels](int64_t, int64_t pixel) {
          const T* const tap = x + pixel * width;
          if (call.op == Op::MaxPool2D) {
            std::transform(y, y + width, tap, y,
                           [high = static_cast<T>(limits.high)](T a, T b) { return std::max(a, std::min(b, high)); });
          } else {
            std::transform(sums.begin(), sums.end(), tap, sums.begin(), std::plus());
            ++count;
          }
        });
        for (int64_t c = 0; count > 0 && c < channels; ++c) {
          const int64_t sum = std::exchange(sums[c], 0);
          y[c] = static_cast<T>(
              std::clamp<int64_t>((sum + (sum > 0 ? count : -count) / 2) / count, limits.low, limits.high));
        }
      }
    });
    return {result};
  };
}

Kernel reduce(const Node& node) {
  const Multiplier ratio = Multiplier::of(double{operand_scale(node, 0)} / result_scale(node));
  return [ratio, zero = operand_zero(node, 0), saturate = saturation_of(node)](const KernelCall& call) -> Tensors {
    const TypedTensor<int64_t> y(
        evaluate(Op::Sum, Tensors{call.read<int64_t>(0), call.operand(1)}, call.attributes)[0]);
    const int64_t count = call.operand(0).size() / y.size();
    Multiplier factor = ratio;
    if (call.op == Op::Mean && count > 0) {
      const int32_t bits =
          std::min({static_cast<int32_t>(std::bit_width<uint64_t>(count)) - 1, 32, 31 + ratio.exponent});
      factor = {static_cast<int32_t>((int64_t{ratio.mantissa} << bits) / count), ratio.exponent - bits};
    }
    for (int64_t& sum : y.as<int64_t>()) sum = saturate(factor(static_cast<int32_t>(sum - zero * count)));
    return {y};
  };
}

}  // namespace circlet::integer
