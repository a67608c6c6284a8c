// Products of matrices. Einsum is a chain of BATCH_MATMULs from left to right.
#include <cctype>
#include <cmath>
#include <sstream>

#include "frontend/onnx/builders/dims.h"
#include "frontend/onnx/lowering.h"

namespace circlet::from_onnx {
namespace {

/// As in NumPy, a vector is a row on the left and a column on the right, and the result loses that axis.
Expr numpy_matmul(Expr a, Expr b, bool transpose_a = false, bool transpose_b = false) {
  const Expr lhs = a.rank() == 1 ? unsqueeze(a, {0}) : a, rhs = b.rank() == 1 ? unsqueeze(b, {1}) : b;
  Ints added;
  if (a.rank() == 1) added.push_back(-2);
  if (b.rank() == 1) added.push_back(-1);
  return squeeze(matmul(lhs, rhs, transpose_a, transpose_b), added);
}

Expr scaled(Expr x, float factor) {
  require<Unsupported>(is_float(x.dtype()) || factor == std::floor(factor), "integers cannot be scaled by {}", factor);
  return factor == 1 ? x : x * factor;
}

Expr lower_gemm(Call& call) {
  const Expr a = call.input(0), b = call.input(1), c = call.optional_input(2);
  const bool transpose_a = call.flag("transA"), transpose_b = call.flag("transB");
  const float alpha = call.number("alpha", 1), beta = call.number("beta", 1);
  require(b.rank() == 2, "B must be a matrix, but is {}", b.shape());
  const Expr y = scaled(numpy_matmul(a, b, transpose_a && a.rank() > 1, transpose_b), alpha);
  if (!c || beta == 0) return y;
  require(may_equal(broadcast(y.shape(), c.shape()), y.shape()), "C {} widens the product {}", c.shape(), y.shape());
  return y + scaled(c, beta);
}

Expr lower_fused_matmul(Call& call) {
  const auto operand = [&](size_t index, std::string_view rows_come_first) {
    const Expr x = call.input(index);
    return call.flag(rows_come_first) ? transpose(x, move_axis(0, -2, x.rank())) : x;
  };
  const Expr a = operand(0, "transBatchA"), b = operand(1, "transBatchB");
  const bool transpose_a = call.flag("transA") && a.rank() > 1, transpose_b = call.flag("transB") && b.rank() > 1;
  return scaled(numpy_matmul(a, b, transpose_a, transpose_b), call.number("alpha", 1));
}

Expr lower_grouped_matmul(Call& call) {
  const Expr x = call.input(0), groups = call.input(2), bias = call.optional_input(3);
  require(x.rank() == 2 && groups.rank() == 2, "its input and indices must be matrices");
  const Expr weights = gather(call.input(1), groups, 0);
  const Expr y = squeeze(matmul(unsqueeze(x, {1, 2}), weights, false, call.flag("transB")), {2});
  return bias ? y + gather(bias, groups, 0) : y;
}

/// Gaussian elimination, with the largest element of each column as its pivot.
Expr lower_det(Call& call) {
  constexpr int64_t max_order = 128;
  Builder& builder = call.builder();
  Expr a = call.input(0), product;
  const int64_t order = a.dim(-1).value();
  require(order > 0 && may_equal(a.dim(-2), order), "its input must hold square matrices, but is {}", a.shape());
  require<Unsupported>(order <= max_order, "matrices of more than {} rows are not supported", max_order);
  while (a.dim(-1) != 1) {
    const Expr best = builder.add(Op::ArgMax, {abs(slice(a, -1, 0, 1)), builder.scalar(a.rank() - 2, DType::I32)},
                                  {attr::index_type(DType::I32)});
    const Expr place = unsqueeze(best, {-1}), is_pivot = equal(positions(a, -2), place);
    const Expr row = sum(select(is_pivot, a, 0), {-2}), pivot = slice(row, -1, 0, 1), negated = -pivot;
    product = affine(select(equal(place, 0), pivot, negated), product, {});
    const Expr others = slice(select(is_pivot, slice(a, -2, 0, 1), a), -2, 1, {});
    const Expr divisor = select(equal(pivot, 0), 1, pivot);
    a = slice(others - slice(others, -1, 0, 1) / divisor * row, -1, 1, {});
  }
  return squeeze(affine(a, product, {}), {-2, -1});
}

/// A label is a letter's code, or for an axis under the ellipsis its negative position from the end of that.
using Labels = Ints;

Labels among(Labels labels, const Labels& others, bool wanted = true) {
  std::erase_if(labels, [&](int64_t label) { return contains(others, label) != wanted; });
  return labels;
}

Labels without(const Labels& labels, const Labels& others) { return among(labels, others, false); }

/// A tensor with a label on each axis.
struct Labelled {
  Expr x;
  Labels labels;

  Ints axes(Labels some) const {
    for (int64_t& label : some) label = std::ranges::find(labels, label) - labels.begin();
    return some;
  }
  Shape sizes(const Labels& some) const { return gathered(x.shape(), axes(some)); }
  Expr ordered(const Labels& order) const { return transpose(x, axes(order)); }
  Labelled summed_down_to(const Labels& needed) const {
    return {reduce(Op::Sum, x, axes(without(labels, needed)), false), among(labels, needed)};
  }
};

Labels parse_labels(std::string_view term, const std::function<int64_t(int64_t letters)>& ellipsis_rank) {
  const size_t dots = term.find("...");
  Labels labels;
  for (size_t i = 0; i < term.size(); ++i) {
    if (i == dots) {
      const int64_t rank = ellipsis_rank(std::ssize(term) - 3);
      if (rank > 0) labels = concatenated(std::move(labels), iota(-rank, 0));
      i += 2;
    } else {
      require(std::isalpha(static_cast<unsigned char>(term[i])), "the term {} is malformed", quote(term));
      labels.push_back(term[i]);
    }
  }
  return labels;
}

/// Where a label repeats, keeps the diagonal: every (n + 1)-th element of the two axes made one.
Labelled on_diagonals(Labelled t) {
  for (int64_t second = std::ssize(t.labels) - 1; second > 0; --second) {
    const int64_t first = t.axes({t.labels[second]})[0];
    if (first == second) continue;
    const int64_t size = t.x.dim(first).value();
    require(may_equal(t.x.dim(second), size), "a diagonal of {} is not square", t.x.shape());
    const Expr neighbours = transpose(t.x, move_axis(second, first + 1, t.x.rank()));
    const Shape merged = gathered(t.x.shape().with({first}, Dim(size) * size), other_axes({second}, t.x.rank()));
    t.x = slice(reshape(neighbours, merged), first, {}, {}, size + 1);
    t.labels.erase(t.labels.begin() + second);
  }
  return t;
}

/// An axis of size 1 that broadcasts against the other operand might as well not be there.
Labelled without_broadcasts(const Labelled& t, const Labelled& other) {
  Labels dropped = among(t.labels, other.labels);
  std::erase_if(dropped, [&](int64_t label) { return t.sizes({label})[0] != 1 || other.sizes({label})[0] == 1; });
  return {squeeze(t.x, t.axes(dropped)), without(t.labels, dropped)};
}

/// The product of two operands, summed over the labels that are not `needed`.
Labelled contract(Labelled a, Labelled b, const Labels& needed) {
  a = without_broadcasts(a, b);
  b = without_broadcasts(b, a);
  a = a.summed_down_to(concatenated(needed, b.labels));
  b = b.summed_down_to(concatenated(needed, a.labels));
  const Labels shared = among(a.labels, b.labels), batch = among(shared, needed), inner = without(shared, needed);
  const Labels rows = without(a.labels, shared), columns = without(b.labels, shared);
  require(may_equal(a.sizes(shared), b.sizes(shared)), "{} and {} do not fit each other", a.x.shape(), b.x.shape());

  // Returns the matrices, and whether the inner labels run along their rows, as they do if that saves a TRANSPOSE.
  const auto as_matrices = [&](const Labelled& t, const Labels& own) {
    const bool inner_first = !own.empty() && !inner.empty() && contains(own, t.labels.back());
    const Labels &first = inner_first ? inner : own, &second = inner_first ? own : inner;
    const Shape stack = batch.size() <= 2 ? t.sizes(batch) : Shape{t.sizes(batch).elements()};
    const Shape shape = concatenated(stack, {t.sizes(first).elements(), t.sizes(second).elements()});
    return std::pair(reshape(t.ordered(concatenated(concatenated(batch, first), second)), shape), inner_first);
  };
  const auto [lhs, lhs_inner_first] = as_matrices(a, rows);
  const auto [rhs, rhs_inner_first] = as_matrices(b, columns);
  const Expr y = inner.empty() ? lhs * reshape(rhs, rhs.shape().with({-2}, 1).with({-1}, rhs.dim(-2)))
                               : matmul(lhs, rhs, lhs_inner_first, !rhs_inner_first);
  const Shape stack = batch.size() <= 2 ? y.shape().part(0, y.rank() - 2) : a.sizes(batch);
  return {reshape(y, concatenated(concatenated(stack, a.sizes(rows)), b.sizes(columns)), {a.x, b.x}),
          concatenated(concatenated(batch, rows), columns)};
}

/// Without an arrow, the result has the ellipsis and then the letters that occur once, in the order of their codes.
Labels implicit_result(const Labels& all) {
  const std::set<int64_t> sorted(all.begin(), all.end());
  Labels result(sorted.begin(), sorted.end());
  std::erase_if(result, [&](int64_t label) { return label > 0 && std::ranges::count(all, label) > 1; });
  return result;
}

Expr lower_einsum(Call& call) {
  std::string equation = call.get<std::string>("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::istringstream terms(equation.substr(0, arrow) + ",");
  std::vector<Labelled> operands;
  Labels all;
  for (std::string term; std::getline(terms, term, ',');) {
    const Expr x = call.input(operands.size());
    const Labels labels = parse_labels(term, [&](int64_t letters) { return x.rank() - letters; });
    require(std::ssize(labels) == x.rank(), "the term {} does not fit {}", quote(term), x.shape());
    all = concatenated(std::move(all), labels);
    operands.push_back(on_diagonals({x, labels}));
  }
  const auto ellipsis_rank = [&](int64_t) { return all.empty() ? 0 : -std::ranges::min(all); };
  const Labels result =
      arrow == equation.npos ? implicit_result(all) : parse_labels(equation.substr(arrow + 2), ellipsis_rank);
  require(without(result, all).empty() && std::set(result.begin(), result.end()).size() == result.size(),
          "the result of {} has a label that is unknown or repeated", quote(equation));

  Labelled product = operands[0];
  for (size_t next = 1; next < operands.size(); ++next) {
    Labels needed = result;
    for (size_t later = next + 1; later < operands.size(); ++later)
      needed = concatenated(needed, operands[later].labels);
    // The columns come from the right operand, so that should be the one with the result's last label.
    const bool swaps = !result.empty() && !contains(operands[next].labels, result.back());
    product = swaps ? contract(operands[next], product, needed) : contract(product, operands[next], needed);
  }
  return product.summed_down_to(result).ordered(result);
}

}  // namespace

Lowerings matrix_lowerings() {
  return {
      {"Det", lower_det, "A static dimension of at most 128."},
      {"Einsum", lower_einsum, "A diagonal has a static dimension."},
      {"Gemm", lower_gemm, "Integers only with a whole alpha and beta."},
      {"GroupedMatMul", lower_grouped_matmul},
      {"MatMul", [](Call& call) { return numpy_matmul(call.input(0), call.input(1)); }},
      {"com.microsoft.FusedMatMul", lower_fused_matmul},
  };
}

}  // namespace circlet::from_onnx
