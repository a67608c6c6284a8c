#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "frontend/import_options.h"
#include "target/target.h"

namespace circlet::driver {

/// One row: a flag of the command lines, which is also a keyword in Python and a key of `api::Options`.
struct Option {
  using Names = std::vector<std::string>;
  /// The member that it sets. The type says how its text is read:
  using Field =
      std::variant<bool*,                   // a switch,
                   std::set<std::string>*,  // a switch that adds the option's name to a set,
                   std::optional<Names>*,   // a switch that may have a list: `--flag=a,b`,
                   std::string*, int64_t*, std::optional<int64_t>*, double*, std::optional<double>*,  // one value,
                   std::optional<DType>*, std::shared_ptr<const Target>*,  // a type or a target,
                   std::vector<DType>*,                                    // a list of types,
                   Ints*, std::vector<bool>*,                              // a list of numbers, or of `d` and `s`,
                   std::vector<double>*,                                   // a list of real numbers,
                   Names*,                                                 // or a list that grows each time: `a,b`,
                   InputShapes*,                                           // `a[1,3],b[2]`,
                   std::map<std::string, std::string>*,                    // `a=b,c=d`,
                   std::map<std::string, int64_t>*>;                       // `a=1,b=2`.
  /// Whether `--help` shows it, or only `--help-all`.
  enum class Visibility : uint8_t { Common, Advanced };

  /// Without dashes.
  std::string name;
  Field field;
  std::string help;
  Visibility visibility = Visibility::Common;
  std::string alias = {};

  bool is_switch() const { return field.index() < 3; }
  /// Whether it is a switch that is on.
  bool is_on() const;
  /// What the help shows as its default, if anything.
  std::string value_text() const;
  /// As `--name=text`. A switch takes true or false. Throws UsageError.
  void set(std::string_view text) const;
};

/// It points into the struct that it was made for.
using OptionTable = std::vector<Option>;

/// Throws UsageError, with the nearest name, if there is none.
const Option& find_option(const OptionTable& table, std::string_view name);

}  // namespace circlet::driver
