#pragma once

// The inference column of ops.def. These functions check the operands too, so kernels can trust them.

#include <vector>

#include "ir/graph.h"

namespace circlet::infer {

/// An OpView with the queries that shape inference needs.
struct Operands : OpView {
  Operands(const OpView& view) : OpView(view) {}  // NOLINT(google-explicit-constructor)

  template <class T>
  T operator[](const Key<T>& key) const {
    return attributes[key];
  }
  bool has(size_t index) const { return index < inputs.size() && inputs[index]; }
  const Type& type(size_t index) const { return inputs[index]->type; }
  const Shape& shape(size_t index) const { return type(index).shape; }
  /// The same, after checking its rank.
  const Shape& shape(size_t index, int64_t rank) const;
  /// The elements of an integer operand that has to be constant.
  Ints ints(size_t index) const;
  /// The only element of such an operand, as an axis of a tensor of that rank.
  int64_t axis(size_t index, int64_t rank) const;
  /// The elements of an operand that holds dimensions, each dynamic if it is known only at run time.
  Shape dims(size_t index) const;
  /// The same for an operand whose elements may be negative.
  Shape bounds(size_t index) const;
  void require_same_dtype(size_t first, size_t second) const;
  void require_integer(size_t index) const;
};

using Types = std::vector<Type>;
using Inference = Types(const Operands&);

// With `declared`, the operands of an operator do not determine its result types.
#define CIRCLET_OP(enumerator, name, options, operands, inference, ...) Inference inference;
#include "ir/ops/ops.def"  // NOLINT(readability-redundant-declaration)
#undef CIRCLET_OP

}  // namespace circlet::infer
