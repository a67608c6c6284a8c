#pragma once

#include <toml++/toml.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "support/error.h"

namespace circlet {

/// A value of a TOML file. Asking for what it is not throws InvalidInput, with its line and its key.
class TomlValue {
 public:
  /// The file's root table must outlive it.
  explicit TomlValue(const toml::node& node, std::string key = "") : node_(&node), key_(std::move(key)) {}

  bool is_boolean() const { return node_->is_boolean(); }
  bool boolean() const;
  int64_t integer(int64_t min, int64_t max) const;
  double number() const;
  std::string text() const;
  bool is_table() const { return node_->is_table(); }
  bool is_list() const { return node_->is_array(); }
  /// A single value counts as a list of one.
  std::vector<TomlValue> items() const;
  /// The entries of a table, in the order of the file.
  std::vector<std::pair<std::string, TomlValue>> entries() const;

  /// The position in `names` of `given`, in any letter case. `what` completes "there is no ...".
  size_t find(std::string_view given, std::string_view what, const std::vector<std::string_view>& names) const;
  [[noreturn]] void reject(std::string_view cause) const;
  /// For example: line 3: key "max_rank"
  std::string place() const;

 private:
  const toml::node* node_;
  std::string key_;
};

/// Throws InvalidInput, with the line, if it is not TOML.
toml::table parse_toml(std::string_view text);

}  // namespace circlet
