#include "target/toml_value.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "support/text.h"

namespace circlet {

bool TomlValue::boolean() const {
  if (!node_->is_boolean()) reject("it takes true or false");
  return node_->as_boolean()->get();
}

int64_t TomlValue::integer(int64_t min, int64_t max) const {
  const int64_t value = node_->value_exact<int64_t>().value_or(min - 1);
  if (value < min || value > max) reject(fmt::format("it takes a whole number from {} to {}", min, max));
  return value;
}

double TomlValue::number() const {
  const double given = node_->value_or<double>(NAN);
  if (!std::isfinite(given)) reject("it takes a finite number");
  return given;
}

std::string TomlValue::text() const {
  if (!node_->is_string()) reject("it takes text in quotes");
  return std::string(trimmed(node_->as_string()->get()));
}

std::vector<TomlValue> TomlValue::items() const {
  if (!node_->is_array()) return {*this};
  std::vector<TomlValue> items;
  for (const toml::node& item : *node_->as_array()) items.emplace_back(item, key_);
  return items;
}

std::vector<std::pair<std::string, TomlValue>> TomlValue::entries() const {
  if (!node_->is_table()) reject("it takes a table of keys and values");
  std::vector<std::pair<std::string, TomlValue>> entries;
  for (const auto& [key, value] : *node_->as_table()) {
    const std::string name(key.str());
    entries.emplace_back(name, TomlValue(value, key_.empty() ? name : fmt::format("{}.{}", key_, name)));
  }
  std::ranges::sort(entries,
                    [](auto& a, auto& b) { return a.second.node_->source().begin < b.second.node_->source().begin; });
  return entries;
}

size_t TomlValue::find(std::string_view given, std::string_view what,
                       const std::vector<std::string_view>& names) const {
  const auto found = std::ranges::find_if(names, [&](std::string_view name) { return equal_in_any_case(name, given); });
  if (found != names.end()) return found - names.begin();
  constexpr size_t max_listed = 32;
  std::string advice = did_you_mean(given, names);
  if (advice.empty() && names.size() <= max_listed) advice = fmt::format(": choose from {}", fmt::join(names, ", "));
  reject(fmt::format("there is no {} {}{}", what, quote(given), advice));
}

void TomlValue::reject(std::string_view cause) const { fail("{}: {}", place(), cause); }

std::string TomlValue::place() const { return fmt::format("line {}: key {}", node_->source().begin.line, quote(key_)); }

toml::table parse_toml(std::string_view text) {
  // The library limits the nesting of brackets, but recurses without bound into a dotted key.
  constexpr int64_t max_dots = 4096;
  require(std::ranges::count(text, '.') <= max_dots, "it has more than {} dots, so its keys may be nested too deeply",
          max_dots);
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    fail("line {}: {}", error.source().begin.line, error.description());
  }
}

}  // namespace circlet
