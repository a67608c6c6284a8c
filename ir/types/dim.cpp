#include "ir/types/dim.h"

#include <algorithm>
#include <optional>
#include <set>
#include <sstream>

namespace circlet {
namespace {

// Past these limits an expression is forgotten, so that a long chain of operators stays linear.
constexpr size_t longest_symbol = 200;
constexpr size_t max_factors = 32;

/// How many this thread has made in the current AnonymousDimScope.
thread_local int64_t anonymous_dims = 0;

int64_t checked_sum(int64_t a, int64_t b) {
  int64_t result = 0;
  require(!__builtin_add_overflow(a, b, &result), "the dimension {} + {} overflows", a, b);
  return result;
}

Dim bounded(Dim::Terms terms) {
  size_t factors = 0;
  for (const auto& [symbols, coefficient] : terms) factors += symbols.size();
  Dim exact(std::move(terms));
  if (factors <= max_factors) return exact;
  const Dim forgotten = Dim::unknown();
  return exact.is_non_negative() ? forgotten : forgotten - Dim::unknown();
}

/// Divides by the longest term of `b`, and keeps the result only if multiplying back gives `a`.
std::optional<Dim> exact_quotient(const Dim& a, const Dim& b) {
  const Dim::Terms divisor = b.terms();
  const auto& [lead, scale] = *std::ranges::max_element(divisor, {}, [](auto& t) { return t.first.size(); });
  Dim::Terms quotient;
  for (const auto& [symbols, coefficient] : a.terms()) {
    if (!std::ranges::includes(symbols, lead)) continue;
    std::vector<std::string> rest;
    std::ranges::set_difference(symbols, lead, std::back_inserter(rest));
    quotient[rest] = scale == -1 ? checked_product(coefficient, -1) : coefficient / scale;
  }
  Dim result(std::move(quotient));
  return result * b == a ? std::optional(result) : std::nullopt;
}

/// How far `a` lies above `b`, or 0.
Dim excess(const Dim& a, const Dim& b) { return Dim::symbol(fmt::format("max({},0)", a - b)); }

}  // namespace

int64_t checked_product(int64_t a, int64_t b) {
  int64_t result = 0;
  require(!__builtin_mul_overflow(a, b, &result), "the dimension {} * {} overflows", a, b);
  return result;
}

Dim::Dim(Terms terms) {
  std::erase_if(terms, [](const auto& term) { return term.second == 0; });
  if (terms.size() == 1 && terms.begin()->first.empty()) {
    value_ = terms.begin()->second;
  } else if (!terms.empty()) {
    terms_ = std::make_shared<const Terms>(std::move(terms));
  }
}

// A dimension that no polynomial describes is named after its formula, so equal formulas stay known equal.
// No symbol is ever negative: `is_non_negative` relies on that.
Dim Dim::symbol(std::string name) {
  // Types are printed without quotes, so a name that would need escapes is not kept.
  if (name.size() > longest_symbol || quote(name).size() != name.size() + 2) return unknown();
  return Dim(Terms{{{std::move(name)}, 1}});
}

Dim Dim::unknown() { return symbol(fmt::format("?{}", ++anonymous_dims)); }

AnonymousDimScope::AnonymousDimScope() : outer_count_(std::exchange(anonymous_dims, 0)) {}

AnonymousDimScope::~AnonymousDimScope() { anonymous_dims = std::max(anonymous_dims, outer_count_); }

int64_t Dim::value() const {
  if (terms_) refuse_dynamic(*this);
  return value_;
}

Dim::Terms Dim::terms() const { return terms_ ? *terms_ : Terms{{{}, value_}}; }

bool Dim::is_non_negative() const {
  return terms_ ? std::ranges::all_of(*terms_, [](const auto& term) { return term.second > 0; }) : value_ >= 0;
}

bool operator==(const Dim& a, const Dim& b) {
  return a.terms_ && b.terms_ ? *a.terms_ == *b.terms_ : a.terms_ == b.terms_ && a.value_ == b.value_;
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.is_static() && b.is_static()) return checked_sum(a.value(), b.value());
  Dim::Terms sum = a.terms();
  for (const auto& [symbols, coefficient] : b.terms()) sum[symbols] = checked_sum(sum[symbols], coefficient);
  return bounded(std::move(sum));
}

Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_static() && b.is_static()) return checked_product(a.value(), b.value());
  Dim::Terms product;
  for (const auto& [left, left_scale] : a.terms()) {
    for (const auto& [right, right_scale] : b.terms()) {
      std::vector<std::string> symbols;
      std::ranges::merge(left, right, std::back_inserter(symbols));
      product[symbols] = checked_sum(product[symbols], checked_product(left_scale, right_scale));
    }
  }
  return bounded(std::move(product));
}

Dim operator/(const Dim& a, const Dim& b) {
  require(b != 0, "a dimension is divided by zero");
  if (b == -1) return a * -1;
  if (a.is_static() && b.is_static()) {
    const bool rounded_up = a.value() % b.value() != 0 && (a.value() < 0) != (b.value() < 0);
    return a.value() / b.value() - (rounded_up ? 1 : 0);
  }
  if (const std::optional<Dim> quotient = exact_quotient(a, b)) return *quotient;
  // The caller vouches for the sign: the quotient is a tensor's dimension, or its operands are not negative.
  return Dim::symbol(fmt::format("floor({},{})", a, b));
}

Dim ceil_div(const Dim& a, const Dim& b) { return a / b * b == a ? a / b : (a + b - 1) / b; }

Dim min(const Dim& a, const Dim& b) {
  if (a.is_static() && b.is_static()) return std::min(a.value(), b.value());
  if ((b - a).is_non_negative()) return a;
  if ((a - b).is_non_negative()) return b;
  return a.is_non_negative() && b.is_non_negative() ? Dim::symbol(fmt::format("min({},{})", a, b)) : a - excess(a, b);
}

Dim max(const Dim& a, const Dim& b) {
  if (a.is_static() && b.is_static()) return std::max(a.value(), b.value());
  if ((b - a).is_non_negative()) return b;
  if ((a - b).is_non_negative()) return a;
  return a.is_non_negative() || b.is_non_negative() ? Dim::symbol(fmt::format("max({},{})", a, b)) : b + excess(a, b);
}

Dim broadcast(const Dim& a, const Dim& b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  require(may_equal(a, b), "dimensions {} and {} do not broadcast", a, b);
  if (a.is_static() || b.is_static()) return a.is_static() ? a : b;
  // "m|n" is whichever of m and n is not 1. As a set, it absorbs a further broadcast with either.
  std::set<std::string> choices;
  std::istringstream both(fmt::format("{}|{}", a, b));
  for (std::string choice; std::getline(both, choice, '|');) choices.insert(choice);
  return Dim::symbol(fmt::format("{}", fmt::join(choices, "|")));
}

bool may_equal(const Dim& a, const Dim& b) { return !a.is_static() || !b.is_static() || a == b; }

bool is_named(const Dim& dim) { return !dim.is_static() && to_string(dim).find('?') == std::string::npos; }

void refuse_dynamic(const Dim& dim) {
  if (is_named(dim)) fail<Unsupported>("it needs a static dimension where the model has {}", quote(to_string(dim)));
  fail<Unsupported>("it needs a static dimension, which --input_shapes gives unless the size depends on the data");
}

std::string label_of(const Dim& dim) { return dim.is_static() || is_named(dim) ? to_string(dim) : "?"; }

std::string to_string(const Dim& dim) {
  if (dim.is_static()) return std::to_string(dim.value());
  std::string text;
  for (const auto& [symbols, coefficient] : dim.terms()) {
    if (!text.empty() && coefficient > 0) text += '+';
    if (coefficient != 1 || symbols.empty()) text += std::to_string(coefficient) + (symbols.empty() ? "" : "*");
    text += fmt::format("{}", fmt::join(symbols, "*"));
  }
  return text;
}

}  // namespace circlet
