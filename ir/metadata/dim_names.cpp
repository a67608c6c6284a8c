#include "ir/metadata/dim_names.h"

#include <sstream>

namespace circlet {

bool is_named(const Dim& dim) { return !dim.is_static() && to_string(dim).find('?') == std::string::npos; }

std::vector<std::string> free_symbols_of(const Dim& dim) {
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
