#pragma once

#include <functional>
#include <string>

#include "ir/types/dim.h"

namespace circlet {

/// A metric of a model: a number, a formula in its symbolic dimensions, or a lower bound and why it is inexact.
class SymbolicCount {
 public:
  SymbolicCount() = default;
  explicit SymbolicCount(int64_t number) : counted_(number) {}

  /// Adds what `term` gives. If that throws, overflows or has an unnamed dynamic dimension, the count becomes inexact.
  void add(const std::function<Dim()>& term);
  /// Keeps the first reason.
  void mark_inexact(std::string reason);

  bool is_exact() const { return why_unknown_.empty(); }
  bool is_number() const { return is_exact() && counted_.is_static(); }
  const Dim& counted() const { return counted_; }
  const std::string& why_unknown() const { return why_unknown_; }

 private:
  Dim counted_;
  std::string why_unknown_;
};

/// `25,557,032`, `768*batch`, `at least 512: REASON` or `unknown: REASON`.
std::string to_string(const SymbolicCount& count);
/// `25,557,032`.
std::string with_commas(int64_t number);

}  // namespace circlet

template <>
struct fmt::formatter<circlet::SymbolicCount> : circlet::FormatsAsText {};
