#pragma once

#include <cstdint>
#include <vector>

#include "compare/inputs/dim_bindings.h"
#include "ir/analysis/ranges.h"
#include "ir/graph.h"

namespace circlet {

/// The values that make sense for an input, inferred from how the graph uses it.
struct InputDomain {
  enum class Kind : uint8_t {
    Real,     ///< Any float.
    Mask,     ///< 0 and 1, in any type.
    Integer,  ///< The integers within `bounds`: indices, sizes, divisors or plain data.
  };
  Kind kind = Kind::Real;
  Interval bounds = {};
  /// Whether the graph only computes with it, so that it may leave its bounds: it is no mask, index or size.
  bool is_data = false;
};

/// One for each input.
std::vector<InputDomain> input_domains(const Graph& graph, const DimBindings& dims);

}  // namespace circlet
