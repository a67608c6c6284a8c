#include "interpreter/compare/fault.h"

namespace circlet {

std::optional<Fault> find_fault(Excerpt models, const CompareOptions& options, const std::vector<DataSet>& data) {
  Comparison comparison = compare_models({"A", models.a}, {"B", models.b}, options, data);
  if (!comparison.first_fault()) return std::nullopt;
  return Fault{std::move(models), std::move(comparison)};
}

}  // namespace circlet
