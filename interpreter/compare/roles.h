#pragma once

#include <cstdint>
#include <vector>

#include "interpreter/compare/intervals.h"

namespace circlet {

/// The values that make sense for an input, told by what the graph does with it.
struct Role {
  enum class Kind : uint8_t {
    Real,   ///< Any float.
    Mask,   ///< 0 and 1, in any type.
    Whole,  ///< The integers within `bounds`: indices, sizes, divisors or plain data.
  };
  Kind kind = Kind::Real;
  Interval bounds = {};
};

/// One for each input.
std::vector<Role> input_roles(const Graph& graph, const Sizes& sizes);

}  // namespace circlet
