#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "support/error.h"

namespace circlet {

/// A dimension: a number, or a polynomial in symbolic dimensions that are known only at run time.
/// `==` means "known to be equal", so `!=` does not prove a difference.
class Dim {
 public:
  /// Each product of symbols (sorted; empty for the constant term) with its coefficient.
  using Terms = std::map<std::vector<std::string>, int64_t>;

  Dim(int64_t value = 0) : value_(value) {}  // NOLINT(google-explicit-constructor)
  explicit Dim(Terms terms);
  static Dim symbol(std::string name);
  /// A dynamic dimension that is known to equal no other.
  static Dim unknown();

  bool is_static() const { return !terms_; }
  /// Throws Unsupported for a dynamic dimension, so code written for static ones declines by itself.
  int64_t value() const;
  Terms terms() const;
  /// Whether it is at least 0 for all values of its symbols.
  bool is_non_negative() const;

  friend bool operator==(const Dim& a, const Dim& b);

 private:
  int64_t value_ = 0;
  std::shared_ptr<const Terms> terms_;
};

/// Makes `Dim::unknown` count from 1 on this thread, so that a job's result does not depend on earlier jobs.
/// Every model that the job uses must be read inside the scope.
class AnonymousDimScope {
 public:
  AnonymousDimScope();
  ~AnonymousDimScope();
  AnonymousDimScope(const AnonymousDimScope&) = delete;
  AnonymousDimScope& operator=(const AnonymousDimScope&) = delete;

 private:
  int64_t outer_count_;
};

/// Throws if it overflows.
int64_t checked_product(int64_t a, int64_t b);

Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator*(const Dim& a, const Dim& b);
/// Rounds down.
Dim operator/(const Dim& a, const Dim& b);
Dim ceil_div(const Dim& a, const Dim& b);
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);
/// The dimension that two axes broadcast to. Throws if they cannot.
Dim broadcast(const Dim& a, const Dim& b);
/// False only if the two are known to differ.
bool may_equal(const Dim& a, const Dim& b);
/// Whether it is dynamic, and made only of dimensions that the model names.
bool is_named(const Dim& dim);
/// Throws Unsupported, for what needs a static dimension.
[[noreturn]] void refuse_dynamic(const Dim& dim);

/// For users, to whom the number of an unnamed dimension means nothing: that is just "?".
std::string label_of(const Dim& dim);
std::string to_string(const Dim& dim);

}  // namespace circlet

template <>
struct fmt::formatter<circlet::Dim> : circlet::FormatsAsText {};
