// The pattern matcher. A pattern p is one of:
//   m_any(), m_constant(), m_scalar(), m_splat(n)   any value, or a constant
//   m_op(ops, {p, ...})                             a result of one of `ops`, with these leading operands
//   p + p, p - p, p * p, p / p, m_reshape, ...      short for m_op
//   m_any_op(ops)                                   unlike m_op, also with a fused activation or requantization
//   m_either(p, p), p.where(test), p.used_once()    alternatives and conditions
// A rule reads what p captured as m[p]. This one rewrites x * logistic(x):
//   const Pattern x = m_any();
//   Rule rule{"fuse_swish", x * m_op(Op::Logistic, {x}).used_once(),
//             [=](const Match& m) -> Rewrite { return apply(Op::Swish, m[x]); }};
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "ir/build/builder.h"

namespace circlet {

/// Describes a value and how it is computed. Every pattern captures the value that it matches, and one that is
/// used twice demands the same value twice. Commutative operators match in either order.
class Pattern {
 public:
  using Test = std::function<bool(const Value&)>;

  /// The same, but only for a value that passes `test`.
  Pattern where(Test test) const;
  /// The same, but only if the rewrite would leave the value without a user.
  Pattern used_once() const { return where(&Value::has_one_use); }
  /// The operators that can produce a match. Empty for any.
  std::vector<Op> ops() const;

 private:
  struct Part;
  explicit Pattern(Part part);
  std::shared_ptr<const Part> part_;

  friend class Match;
  friend Pattern m_any();
  friend Pattern m_op(std::vector<Op> ops, std::vector<Pattern> operands);
  friend Pattern m_any_op(std::vector<Op> ops);
  friend Pattern m_either(Pattern first, Pattern second);
};

Pattern m_any();
Pattern m_constant();
/// A constant with one element.
Pattern m_scalar();
/// A constant whose elements all equal `number`.
Pattern m_splat(double number);
Pattern m_either(Pattern first, Pattern second);
/// The result of an unfused node (see `is_unfused`), whose leading operands match `operands`.
Pattern m_op(std::vector<Op> ops, std::vector<Pattern> operands = {});
inline Pattern m_op(Op op, std::vector<Pattern> operands = {}) { return m_op(std::vector{op}, std::move(operands)); }
/// The result of any node of these operators (of all, if none is given), fused or not.
Pattern m_any_op(std::vector<Op> ops = {});

inline Pattern operator+(const Pattern& a, const Pattern& b) { return m_op(Op::Add, {a, b}); }
inline Pattern operator-(const Pattern& a, const Pattern& b) { return m_op(Op::Sub, {a, b}); }
inline Pattern operator*(const Pattern& a, const Pattern& b) { return m_op(Op::Mul, {a, b}); }
inline Pattern operator/(const Pattern& a, const Pattern& b) { return m_op(Op::Div, {a, b}); }
inline Pattern m_reshape(const Pattern& x) { return m_op(Op::Reshape, {x}); }
inline Pattern m_transpose(const Pattern& x, const Pattern& perm) { return m_op(Op::Transpose, {x, perm}); }

/// The values that a pattern captured.
class Match {
 public:
  /// Calls `accept` for each way in which `pattern` matches the first result of `root`, until it returns true.
  static bool find(const Pattern& pattern, const Node& root, Builder& builder,
                   const std::function<bool(const Match&)>& accept);

  /// Empty for a pattern in an alternative that was not taken.
  Expr operator[](const Pattern& pattern) const;
  const Node& node(const Pattern& pattern) const { return *(*this)[pattern].value()->producer; }
  const Node& root() const { return root_; }
  Expr result() const { return builder_(root_.output()); }
  Expr input(size_t index) const { return builder_(root_.input(index)); }
  std::vector<Expr> inputs() const { return inputs(root_); }
  std::vector<Expr> inputs(const Node& node) const;
  Builder& builder() const { return builder_; }

 private:
  using Rest = std::function<bool()>;
  /// It lives in the call of `bind` that made it, which lasts until the match is accepted or given up.
  struct Capture {
    const Pattern::Part* part;
    const Value* value;
    const Capture* earlier;
  };

  Match(const Node& root, Builder& builder) : root_(root), builder_(builder) {}
  bool bind(const Pattern& pattern, const Value* value, const Rest& rest);
  bool bind_parts(const Pattern::Part& part, const Value* value, const Rest& rest);
  bool bind_operands(std::span<const Pattern> patterns, std::span<const Value* const> values, const Rest& rest);

  const Node& root_;
  Builder& builder_;
  const Capture* last_capture_ = nullptr;
};

}  // namespace circlet
