#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/types/type.h"

namespace circlet {

/// A number for each unknown size of a model's inputs.
class DimBindings {
 public:
  /// Sizes for the inputs `a` that also suit the matching inputs `b` of another model. One that neither model fixes
  /// comes from `by_axis`, whose last entry serves all further axes: so inputs agree even if their sizes have no names.
  DimBindings(const std::vector<Shape>& a, const std::vector<Shape>& b, const Ints& by_axis);

  /// Empty for a size that the inputs do not settle.
  std::optional<int64_t> operator()(const Dim& dim) const;
  /// The extents of one of the inputs.
  Ints operator()(const Shape& shape) const;

 private:
  DimBindings() = default;
  void settle(const Dim& dim, int64_t size);

  std::map<std::string, int64_t> by_name_;
};

}  // namespace circlet
