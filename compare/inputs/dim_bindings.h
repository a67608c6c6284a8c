#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/types/type.h"

namespace circlet {

/// A value for each dynamic dimension of a model's inputs.
class DimBindings {
 public:
  /// Binds the inputs `a` to suit the matching inputs `b` of another model. A dimension that is dynamic in both
  /// comes from `by_axis`, whose last entry serves all further axes: so inputs agree even on unnamed dimensions.
  DimBindings(const std::vector<Shape>& a, const std::vector<Shape>& b, const Ints& by_axis);

  /// Empty for a dimension that the inputs do not determine.
  std::optional<int64_t> operator()(const Dim& dim) const;
  /// The extents of one of the inputs.
  Ints operator()(const Shape& shape) const;

 private:
  DimBindings() = default;
  void bind(const Dim& dim, int64_t extent);

  std::map<std::string, int64_t> by_name_;
};

}  // namespace circlet
