#pragma once

// A layout is a permutation of a tensor's axes, as TRANSPOSE takes it.

#include <optional>

#include "ir/build/op_builders.h"

namespace circlet {

/// The permutation without the axes of size 1. Layouts that agree in it are the same bytes.
Ints effective_permutation(const Ints& perm, const Shape& shape);
bool moves_data(const Ints& perm, const Shape& shape);

/// The permutation of the axes that remain when `dropped` go, renumbered.
Ints permutation_without(const Ints& perm, const Ints& dropped);
/// The reverse: a permutation of `rank` axes in which those of `inserted` keep their places.
Ints permutation_with(const Ints& perm, const Ints& inserted, int64_t rank);

/// The permutation of an operand's own axes, from one at the rank of its broadcast. An empty one is the identity.
Ints own_permutation(const Ints& perm, int64_t rank);

/// The permutation of `to` that corresponds to `perm` of `from` across a RESHAPE. There is one if each group
/// of merged or split axes stays together and in order.
std::optional<Ints> permutation_across_reshape(const Ints& perm, const Shape& from, const Shape& to);

/// A value as a TRANSPOSE of one that no TRANSPOSE makes.
struct Transposition {
  const Value* source;
  Ints perm;
};
Transposition as_transposition(const Value* value);
/// One that does not requantize.
bool is_unfused_transpose(const Node& node);

/// Each matrix of x, which is its last two axes.
inline Expr transposed_if(bool wanted, Expr x) { return wanted ? transpose(x, move_axis(-1, -2, x.rank())) : x; }

/// x in that layout, composed with the TRANSPOSEs that make it. At a lower rank it is first seen as it broadcasts.
Expr in_layout(Expr x, const Ints& perm);

}  // namespace circlet
