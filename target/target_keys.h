#pragma once

#include <functional>
#include <map>
#include <string>

#include "target/target.h"
#include "target/toml_value.h"

namespace circlet {

/// A target, with the names of types that a file which extends it may use.
struct TargetDescription {
  Target target;
  std::map<std::string, TypeSet> type_groups;
};

/// Applies the keys of a target file to what it extends. `load_base` reads the value of "extends".
TargetDescription describe_target(const TomlValue& file,
                                  const std::function<TargetDescription(const std::string&)>& load_base);

}  // namespace circlet
