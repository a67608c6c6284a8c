#pragma once

// The handling of ImportOptions that both readers share.

#include <optional>
#include <set>
#include <string_view>

#include "frontend/import_options.h"
#include "ir/types/type.h"

namespace circlet {

/// Throws unless each of `given` is among `known`, and there once. The error lists the known names, or the nearest.
void require_names(std::string_view flag, std::string_view kind, const std::vector<std::string>& given,
                   const std::vector<std::string>& known);

/// Tells the user that an input which `--inputs` does not name stays.
void report_extra_input(const ImportOptions& options, const std::string& name);

/// Makes the dimensions that the options give static, in every input that has them.
class ShapeSpecializer {
 public:
  struct Input {
    std::string name;
    /// Empty if not even the rank is declared.
    std::optional<Shape> shape;
  };

  explicit ShapeSpecializer(const ImportOptions& options) : options_(options), dims_(options.dims) {}

  /// The inputs with their new shapes. Throws on a contradiction. After a cut it is called again, on the new inputs.
  std::vector<Input> fixed(std::vector<Input> inputs);
  /// Throws if the options name an input or a dimension that no call has seen.
  void require_all_found() const;

 private:
  /// The shape that `given` stands for, in which -1 leaves a dimension as it is declared.
  Shape learn(const std::optional<Shape>& declared, const Ints& given);
  Dim value_of(const Dim& dim) const;

  const ImportOptions& options_;
  std::map<std::string, int64_t> dims_;
  std::set<std::string> input_names_, dim_names_;
};

}  // namespace circlet
