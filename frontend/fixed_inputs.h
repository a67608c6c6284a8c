// What --fix_input does, for both readers.
#pragma once

#include <map>
#include <string>

#include "frontend/import_options.h"
#include "ir/build/builder.h"

namespace circlet {

class FixedInputs {
 public:
  /// Throws unless each item is well-formed, and names one of `inputs`.
  FixedInputs(const ImportOptions& options, const std::vector<std::string>& inputs);

  bool has(const std::string& name) const { return numbers_.contains(name); }
  /// One number fills the tensor. A dynamic dimension is read from another input, or else is as small as it can be.
  Expr value(Builder& builder, const std::string& name, const Type& type) const;

 private:
  std::map<std::string, std::vector<std::string>> numbers_;
};

}  // namespace circlet
