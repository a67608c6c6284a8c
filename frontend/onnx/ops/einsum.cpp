// Einsum, as a chain of BATCH_MATMULs from left to right.
#include <cctype>
#include <sstream>

#include "frontend/onnx/lowering.h"

namespace circlet::from_onnx {
namespace {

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

Lowerings einsum_lowerings() {
  static constexpr Lowering table[] = {
      {"Einsum", lower_einsum, "A diagonal has a static dimension."},
  };
  return table;
}

}  // namespace circlet::from_onnx
