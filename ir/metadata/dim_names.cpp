#include "ir/metadata/dim_names.h"

#include <algorithm>
#include <charconv>
#include <sstream>

#include "support/text.h"

namespace circlet {

Dim as_formula(const Dim& dim) {
  const std::string name = to_string(dim);
  const auto is_word = [](std::string_view text) {
    return !text.empty() && std::ranges::all_of(text, [](unsigned char c) { return std::isalnum(c) || c == '_'; });
  };
  Dim sum = 0, product = 1;
  for (size_t begin = 0, end = 0; begin <= name.size(); begin = end + 1) {
    end = std::min(name.find_first_of("+-*", begin), name.size());
    const std::string word(trimmed(std::string_view(name).substr(begin, end - begin)));
    if (!is_word(word)) return dim;
    int32_t number = 0;
    const auto [rest, error] = std::from_chars(word.data(), word.data() + word.size(), number);
    product = product * (error == std::errc() && *rest == '\0' ? Dim(number) : Dim::symbol(word));
    if (name[end] != '*') sum = sum + std::exchange(product, name[end] == '-' ? -1 : 1);
  }
  return sum;
}

std::optional<int64_t> formula_value(const Dim& dim, const std::map<std::string, int64_t>& parts) {
  Dim sum = 0;
  for (const auto& [symbols, coefficient] : as_formula(dim).terms()) {
    Dim product = coefficient;
    for (const std::string& symbol : symbols) {
      if (!parts.contains(symbol)) return std::nullopt;
      product = product * parts.at(symbol);
    }
    sum = sum + product;
  }
  return sum.value();
}

std::vector<std::string> symbols_of(const Dim& dim) {
  std::vector<std::string> names;
  for (const auto& [symbols, coefficient] : dim.terms()) names = concatenated(std::move(names), symbols);
  return names;
}

void update_dim_names(std::vector<Metadata>& metadata, const std::vector<const Value*>& inputs) {
  Metadata entry{std::string(dim_names_entry), {}};
  bool any = false;
  for (const Value* input : inputs) {
    for (const Dim& dim : input->type.shape) {
      any |= is_named(dim);
      entry.bytes += input->name + '\0' + (is_named(dim) ? to_string(dim) : "") + '\0';
    }
  }
  std::erase_if(metadata, [](const Metadata& old) { return old.name == dim_names_entry; });
  if (any) metadata.push_back(std::move(entry));
}

void restore_dim_names(std::string_view entry, std::vector<Value>& inputs) {
  std::istringstream fields{std::string(entry)};
  std::vector<Value> named = inputs;
  for (Value& input : named) {
    for (Dim& dim : input.type.shape) {
      std::string owner, name;
      if (!std::getline(fields, owner, '\0') || !std::getline(fields, name, '\0') || owner != input.name) return;
      if (name.empty()) continue;
      if (dim.is_static() || !is_named(Dim::symbol(name))) return;
      dim = Dim::symbol(name);
    }
  }
  inputs = std::move(named);
}

}  // namespace circlet
