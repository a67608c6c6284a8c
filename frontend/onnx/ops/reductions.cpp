// The operators that combine the elements along axes.
#include "frontend/onnx/builders/dims.h"
#include "frontend/onnx/builders/elementary.h"
#include "frontend/onnx/builders/indices.h"
#include "frontend/onnx/lowering.h"

namespace circlet::from_onnx {
namespace {

/// The axes of a Reduce operator. Reducing over none leaves its elementwise steps, as ONNX defines it.
struct Reduction {
  Ints axes;
  bool keep_dims;

  Expr operator()(Op op, Expr x) const { return reduce(op, x, axes, keep_dims); }
};

Reduction read_reduction(Call& call, int64_t axes_are_input_since = 18) {
  const Expr given = call.attribute_or_input("axes", axes_are_input_since, 1);
  const bool none_means_all = !call.flag("noop_with_empty_axes");
  Ints axes = given && given.shape().elements() != 0 ? given.ints() : Ints();
  if (axes.empty() && none_means_all) axes = iota(0, call.input(0).rank());
  return {axes, call.flag("keepdims", true)};
}

template <Op op, int64_t axes_are_input_since = 18>
Expr as_reduction(Call& call) {
  return read_reduction(call, axes_are_input_since)(op, call.input(0));
}

Expr lower_reduce_max(Call& call) {
  const Expr x = call.input(0);
  return read_reduction(call)(x.dtype() == DType::Bool ? Op::ReduceAny : Op::ReduceMax, x);
}

Expr lower_reduce_min(Call& call) {
  const Expr x = call.input(0);
  const Reduction over = read_reduction(call);
  return x.dtype() == DType::Bool ? ~over(Op::ReduceAny, ~x) : over(Op::ReduceMin, x);
}

/// For a root or a logarithm of a sum. That sum may overflow a 16-bit float, and float32 would round an integer.
template <Expr (*formula)(Expr, const Reduction&)>
Expr as_real_reduction(Call& call) {
  const Expr x = call.input(0);
  const DType real = is_float(x.dtype()) && x.dtype() != DType::F64 ? DType::F32 : DType::F64;
  return cast(formula(cast(x, real), read_reduction(call)), x.dtype());
}

Expr l2_norm(Expr x, const Reduction& over) { return sqrt(over(Op::Sum, x * x)); }

Expr log_sum(Expr x, const Reduction& over) { return log(over(Op::Sum, x)); }

/// Taking out the largest element keeps exp in range. Its term is then 1, which is kept apart so that it does not
/// swallow the digits of the others.
Expr log_sum_exp(Expr x, const Reduction& over) {
  const Expr largest = reduce(Op::ReduceMax, x, over.axes), terms = exp(x - largest), ones = floor(terms);
  const Expr fractions = over(Op::Sum, terms - ones), gain = log1p(fractions + (over(Op::Sum, ones) - 1));
  const Expr peak = reshape_like(largest, gain), total = peak + gain;
  // ONE's REDUCE_MAX of a row of -inf is finite. No term is 1 then, and the gain is -inf.
  const Expr y = select(gain < 0, gain, total);
  return select(is_finite(peak), y, peak);
}

template <Op op>
Expr as_arg_extreme(Call& call) {
  Builder& builder = call.builder();
  const Expr x = call.input(0);
  const int64_t axis = resolve_axis(call.integer("axis", 0), x.rank());
  const bool last = call.flag("select_last_index");
  const Expr searched = last ? slice(x, axis, {}, {}, -1) : x;
  Expr index = builder.add(op, {searched, builder.scalar(axis, DType::I32)}, {attr::index_type(DType::I64)});
  if (last) index = cast(reshape(dim_of(x, axis) - 1, {}), DType::I64) - index;
  return call.flag("keepdims", true) ? unsqueeze(index, {axis}) : index;
}

int64_t running_axis(Call& call) {
  const Ints axis = call.input(1).ints();
  require(axis.size() == 1, "it takes one axis");
  return resolve_axis(axis[0], call.input(0).rank());
}

Expr lower_cumsum(Call& call) {
  const Expr x = call.input(0);
  return call.builder().add(Op::Cumsum, {x, call.builder().scalar(running_axis(call), DType::I32)},
                            {attr::exclusive(call.flag("exclusive")), attr::reverse(call.flag("reverse"))});
}

Expr lower_cumprod(Call& call) {
  const int64_t axis = running_axis(call);
  const auto directed = [&, reverse = call.flag("reverse")](Expr x) {
    return reverse ? slice(x, axis, {}, {}, -1) : x;
  };
  Expr x = directed(call.input(0));
  if (call.flag("exclusive")) {
    Ints pads(2 * x.rank(), 0);
    pads[2 * axis] = 1;
    x = slice(pad(x, pads, 1), axis, 0, -1);
  }
  return directed(running_totals(x, axis, [](Expr earlier, Expr later, int64_t) { return earlier * later; }));
}

Expr lower_log_cumsum_exp(Call& call) {
  const Expr x = call.input(0);
  return running_totals(x, resolve_axis(call.integer("axis", 0), x.rank()), [](Expr a, Expr b, int64_t) {
    // Equal infinities are no distance apart, though their difference is NaN.
    const Expr apart = -abs(a - b), gain = log1p(exp(select(equal(a, b), 0, apart)));
    // LiteRT's ADD would clamp an infinity.
    const Expr larger = maximum(a, b), total = larger + gain;
    return select(is_finite(larger) | not_equal(gain, gain), total, larger);
  });
}

}  // namespace

Lowerings reduction_lowerings() {
  return {
      {"ArgMax", as_arg_extreme<Op::ArgMax>},
      {"ArgMin", as_arg_extreme<Op::ArgMin>},
      {"CumProd", lower_cumprod, "A constant axis with a static dimension."},
      {"CumSum", lower_cumsum, "A constant axis."},
      {"LogCumSumExp", lower_log_cumsum_exp, "A static dimension along the axis."},
      {"ReduceL1", [](Call& call) { return read_reduction(call)(Op::Sum, abs(call.input(0))); }},
      {"ReduceL2", as_real_reduction<l2_norm>},
      {"ReduceLogSum", as_real_reduction<log_sum>},
      {"ReduceLogSumExp", as_real_reduction<log_sum_exp>},
      {"ReduceMax", lower_reduce_max},
      {"ReduceMean", as_reduction<Op::Mean>},
      {"ReduceMin", lower_reduce_min},
      {"ReduceProd", as_reduction<Op::ReduceProd>},
      {"ReduceSum", as_reduction<Op::Sum, 13>},
      {"ReduceSumSquare", [](Call& call) { return read_reduction(call)(Op::Sum, call.input(0) * call.input(0)); }},
  };
}

}  // namespace circlet::from_onnx
