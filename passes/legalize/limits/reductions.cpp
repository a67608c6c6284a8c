// Reductions, searches and SOFTMAX within a target's limits.
#include <algorithm>
#include <bit>
#include <ranges>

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
  for (const int64_t axis : std::views::reverse(axes)) {
    if (steps.empty() || count_along(x, steps.back()) * x.dim(axis).value() > max_summed) steps.emplace_back();
    steps.back().insert(steps.back().begin(), axis);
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

/// The last axis cut into two, of which the second has this length.
Expr in_groups_of(Expr x, int64_t length) {
  return reshape(x, concatenated(x.shape().part(0, x.rank() - 1), {x.dim(-1) / length, length}));
}

/// Each piece is searched, and the winners meet in pairs, round by round. The first of equals wins each time, so the
/// mirrored elements that fill the last piece never do. Nothing is joined, since that could change a scale.
Rewrite arg_max_in_rounds(const Match& m, const Allowance& allowance) {
  Builder& builder = m.builder();
  Expr x = searched_rows(m, allowance);
  const int64_t length = x.dim(-1).value();
  auto pieces = static_cast<int64_t>(std::bit_ceil<uint64_t>(ceil_div(length, allowance.max).value()));
  const int64_t size = ceil_div(length, pieces).value();
  if (allowance.target.is_too_long(size * pieces)) return {};
  Ints pads(2 * x.rank());
  pads.back() = size * pieces - length;
  if (pads.back() > 0)
    x = builder.add(Op::MirrorPad, {x, pad_table(builder, pads)}, {attr::mirror_mode(MirrorMode::Symmetric)});

  const auto numbers = [&](const Ints& values) { return builder.ints(values, m.result().dtype()); };
  x = in_groups_of(x, size);
  const Ints last{x.rank() - 1};
  Expr places = search_last_axis(m, x) + numbers(iota(0, pieces)) * static_cast<double>(size);
  for (; pieces > 1; pieces /= 2) {
    x = in_groups_of(reduce(Op::ReduceMax, x, last, false), 2);
    const Expr has_won = unsqueeze(search_last_axis(m, x), last) * numbers({-1, 1}) + numbers({1, 0});
    places = reduce(Op::Sum, in_groups_of(places, 2) * has_won, last, false);
  }
  return as_result(m, places);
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
      {"arg_max_in_rounds", {ArgMax}, {"reduced_length"}, arg_max_in_rounds},
      {"search_in_rows", {ArgMax, ArgMin}, {"axes_after", "batch", "scalars"}, search_in_rows},
      {"softmax_in_batches", {Softmax}, {"pixels", "rows"}, softmax_in_batches},
  };
}

}  // namespace circlet
