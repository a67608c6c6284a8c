#include "compare/inputs/dim_bindings.h"

#include <algorithm>

#include "ir/metadata/dim_names.h"

namespace circlet {

DimBindings::DimBindings(const std::vector<Shape>& a, const std::vector<Shape>& b, const Ints& by_axis) {
  DimBindings theirs;
  // A name such as "past + new" follows from its parts, so it is chosen last.
  enum class Choosing : uint8_t { None, PlainNames, All };
  for (const Choosing choosing : {Choosing::None, Choosing::PlainNames, Choosing::All}) {
    for (size_t input = 0; input < a.size(); ++input) {
      for (size_t axis = 0; axis < a[input].size(); ++axis) {
        std::optional<int64_t> extent = (*this)(a[input][axis]);
        if (!extent) extent = theirs(b[input][axis]);
        const Choosing turn = as_formula(a[input][axis]) == a[input][axis] ? Choosing::PlainNames : Choosing::All;
        if (!extent && choosing >= turn) extent = by_axis[std::min(axis, by_axis.size() - 1)];
        if (!extent) continue;
        bind(a[input][axis], *extent);
        theirs.bind(b[input][axis], *extent);
      }
    }
  }
}

void DimBindings::bind(const Dim& dim, int64_t extent) {
  if (!dim.is_static()) by_name_.emplace(to_string(dim), extent);
}

std::optional<int64_t> DimBindings::operator()(const Dim& dim) const {
  if (dim.is_static()) return dim.value();
  if (const auto whole = by_name_.find(to_string(dim)); whole != by_name_.end()) return whole->second;
  const std::optional<int64_t> value = formula_value(dim, by_name_);
  return value >= 0 || as_formula(dim) == dim ? value : std::nullopt;
}

Ints DimBindings::operator()(const Shape& shape) const {
  Ints extents;
  for (const Dim& dim : shape) extents.push_back((*this)(dim).value());
  return extents;
}

}  // namespace circlet
