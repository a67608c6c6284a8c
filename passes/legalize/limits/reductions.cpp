// Reductions, searches and SOFTMAX within a target's limits.
#include <algorithm>

#include "passes/legalize/limits/limit_rewrites.h"

namespace circlet {
namespace {

/// So many codes of 16 bits add up within the 32 bits of a kernel's sum.
constexpr int64_t max_summed = 1 << 16;

int64_t count_along(Expr x, const Ints& axes) { return gathered(x.shape(), axes).elements().value(); }

/// The sum has the codes of the mean, at a scale that is `count` times as large.
Expr quantized_mean_by_sum(const Match& m, int64_t count) {
  Builder& builder = m.builder();
  const Type& type = m.result().type();
  const auto factor = static_cast<float>(count);
  const Type coarse{type.dtype, type.shape, shared({{scale_of(type) * factor}, {zero_point_of(type)}})};
  const Expr total = builder.add_declared({Op::Sum, m.root().inputs, m.root().attributes}, {coarse})[0];
  const Expr share = builder.constant(builder.scalar(1, type.dtype).tensor(), shared({{1 / factor}, {0}}));
  return builder.add_declared({Op::Mul, {total.value(), share.value()}}, {type})[0];
}

Rewrite mean_by_scaled_sum(const Match& m, const Allowance& /*allowance*/) {
  Expr x = m.input(0);
  const Ints axes = axes_of(m);
  const int64_t count = count_along(x, axes);
  if (m.root().is_quantized()) return count <= max_summed ? quantized_mean_by_sum(m, count) : Expr();
  std::vector<Ints> steps;
  for (const int64_t axis : axes) {
    if (steps.empty() || count_along(x, steps.back()) * x.dim(axis).value() > max_summed) steps.emplace_back();
    steps.back().push_back(axis);
  }
  for (const Ints& step : steps) x = sum(x, step) * (1.0 / static_cast<double>(count_along(x, step)));
  return as_result(m, x);
}

/// Its data with the searched axis last, behind as few others as can be.
Expr searched_rows(const Match& m, const Allowance& allowance) {
  const int64_t last = m.input(0).rank() - 1;
  const Expr x = transpose(m.input(0), move_axis(axes_of(m).at(0), last, last + 1));
  return reshape(x, concatenated(allowance.dimensions_for(x.shape().part(0, last)), {x.dim(last)}));
}

Expr search_last_axis(const Match& m, Expr x) {
  const Expr axis = m.builder().scalar(static_cast<double>(x.rank() - 1), DType::I32);
  return m.builder().add(m.root().op, {x, axis}, m.root().attributes);
}

Rewrite search_in_rows(const Match& m, const Allowance& allowance) {
  return as_result(m, search_last_axis(m, searched_rows(m, allowance)));
}

/// The search over a pair compares them, and gives 1 only if the second is larger. So the first of equals wins.
Rewrite arg_max_in_pieces(const Match& m, const Allowance& allowance) {
  const Expr x = searched_rows(m, allowance);
  const int64_t length = x.dim(-1).value(), pieces = ceil_div(length, allowance.max).value();
  if (pieces > max_pieces) return {};
  Expr largest, winner;
  for (int64_t i = 0; i < pieces; ++i) {
    const int64_t begin = i * length / pieces;
    const Expr piece = slice(x, -1, begin, (i + 1) * length / pieces);
    const Expr top = reduce(Op::ReduceMax, piece, {x.rank() - 1}), place = search_last_axis(m, piece);
    winner = i == 0 ? place
                    : winner + search_last_axis(m, concat({largest, top}, -1)) *
                                   (place + static_cast<double>(begin) - winner);
    largest = i == 0 ? top : maximum(largest, top);
  }
  return as_result(m, winner);
}

/// As a batch of images that have one row each.
Rewrite softmax_in_batches(const Match& m, const Allowance& allowance) {
  const Expr x = m.input(0);
  const int64_t rows = x.shape().part(0, x.rank() - 1).elements().value();
  const Ints factors =
      factors_within(rows, std::max<int64_t>(std::min(allowance.max, allowance.target.max_dimension), 2));
  if (factors.empty()) return {};
  return as_result(m, reapplied(m, {reshape(x, {rows / factors.back(), 1, factors.back(), x.dim(-1)})})[0]);
}

Rewrite reduce_to_a_vector(const Match& m, const Allowance& /*allowance*/) {
  return as_result(m, reapplied(m, m.inputs(), {attr::keep_dims(true)})[0]);
}

}  // namespace

std::vector<LimitRewrite> reduction_limit_rewrites() {
  using enum Op;
  return {
      {"reduce_to_a_vector", ops_with(Trait::Reduces), {"scalars"}, reduce_to_a_vector},
      {"mean_by_scaled_sum",
       {Mean},
       {"batch", "reduced_length", "reduced_elements", "reduced_depth"},
       mean_by_scaled_sum},
      {"arg_max_in_pieces", {ArgMax}, {"reduced_length"}, arg_max_in_pieces},
      {"search_in_rows", {ArgMax, ArgMin}, {"axes_after", "batch", "scalars"}, search_in_rows},
      {"softmax_in_batches", {Softmax}, {"pixels", "rows"}, softmax_in_batches},
  };
}

}  // namespace circlet
