#pragma once

// Range analysis: bounds on the elements of a tensor, found from the operators that compute it.

#include <functional>
#include <optional>
#include <unordered_map>

#include "ir/graph.h"

namespace circlet {

/// The contiguous range of integers around 0 that `dtype` represents exactly.
Interval whole_numbers_of(DType dtype);

class RangeAnalysis {
 public:
  enum class Arithmetic : uint8_t {
    /// Bounds hold for every run. A float has them only if all its elements are integers that its type holds exactly.
    Exact,
    /// Bounds hold if no sum of 32 or 64 bits overflows, and no float is NaN: enough for indices.
    Ideal,
  };
  /// The value of a dynamic dimension, if it is known.
  using DimValues = std::function<std::optional<int64_t>(const Dim&)>;

  explicit RangeAnalysis(Arithmetic arithmetic, DimValues dims = {})
      : arithmetic_(arithmetic), dims_(std::move(dims)) {}

  /// A query looks at a bounded number of producers, and remembers what it found. So queries in graph order see
  /// the whole graph.
  Interval operator()(const Value& value);
  /// Bounds that cover all of `dims`.
  Interval operator()(const Shape& dims) const;
  /// Takes these bounds on a value for granted. It must come before any query about what follows from the value.
  void assume(const Value& value, const Interval& bounds) { known_[&value] = bounds; }
  /// Forgets all that depends on the graph's inputs, and starts again from these bounds on them.
  void assume(std::span<const Value* const> inputs, std::span<const Interval> bounds);

 private:
  Interval lookup(const Value& value);
  Interval infer(const Value& value);
  Interval transfer(const Node& node, const Value& result);
  Interval transfer_elementwise(const Node& node, const Value& result);
  Interval of_constant(const Constant& constant) const;
  Interval in_type(const Interval& range, DType dtype) const;

  Arithmetic arithmetic_;
  DimValues dims_;
  std::unordered_map<const Value*, Interval> known_;
  int producers_left_ = 0;
};

/// Exact bounds. Empty unless all elements are known to be integers, in whatever type.
std::optional<Interval> range_of(const Value& value);

}  // namespace circlet
