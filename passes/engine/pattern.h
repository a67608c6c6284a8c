#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "ir/builder.h"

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
  friend Pattern any();
  friend Pattern made_by(std::vector<Op> ops, std::vector<Pattern> operands);
  friend Pattern any_node(std::vector<Op> ops);
  friend Pattern either(Pattern first, Pattern second);
};

Pattern any();
Pattern constant();
/// A constant with one element.
Pattern scalar();
/// A constant whose elements all equal `number`.
Pattern all(double number);
Pattern either(Pattern first, Pattern second);
/// The result of a plain node (see `is_plain`), whose leading operands match `operands`.
Pattern made_by(std::vector<Op> ops, std::vector<Pattern> operands = {});
inline Pattern made_by(Op op, std::vector<Pattern> operands = {}) {
  return made_by(std::vector{op}, std::move(operands));
}
/// The result of any node of these operators (of all, if none is given), plain or not.
Pattern any_node(std::vector<Op> ops = {});

inline Pattern operator+(const Pattern& a, const Pattern& b) { return made_by(Op::Add, {a, b}); }
inline Pattern operator-(const Pattern& a, const Pattern& b) { return made_by(Op::Sub, {a, b}); }
inline Pattern operator*(const Pattern& a, const Pattern& b) { return made_by(Op::Mul, {a, b}); }
inline Pattern operator/(const Pattern& a, const Pattern& b) { return made_by(Op::Div, {a, b}); }
inline Pattern reshaped(const Pattern& x) { return made_by(Op::Reshape, {x}); }
inline Pattern transposed(const Pattern& x, const Pattern& order) { return made_by(Op::Transpose, {x, order}); }

/// Whether a node computes just its operator's formula: it has no fused activation and does not requantize.
bool is_plain(const Node& node);
/// The operators with that trait.
std::vector<Op> ops_with(Trait trait);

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
  Match(const Node& root, Builder& builder) : root_(root), builder_(builder) {}
  bool bind(const Pattern& pattern, const Value* value, const Rest& rest);
  bool bind_parts(const Pattern::Part& part, const Value* value, const Rest& rest);
  bool bind_operands(std::span<const Pattern> patterns, std::span<const Value* const> values, const Rest& rest);

  const Node& root_;
  Builder& builder_;
  std::vector<std::pair<const Pattern::Part*, const Value*>> captures_;
};

}  // namespace circlet
