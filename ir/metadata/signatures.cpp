#include "ir/metadata/signatures.h"

#include <fmt/ranges.h>

namespace circlet {

std::set<size_t> entry_graphs(const Model& model) {
  std::set<size_t> entries{0};
  for (const Signature& signature : model.signatures) entries.insert(signature.graph);
  return entries;
}

size_t graph_of_signature(const Model& model, const std::string& key) {
  if (key.empty()) return 0;
  std::vector<std::string> keys;
  for (const Signature& signature : model.signatures) {
    if (signature.key == key) return signature.graph;
    keys.push_back(quote(signature.key));
  }
  fail("it has no signature {}{}{}", quote(key), keys.empty() ? "" : ": it has ", fmt::join(keys, ", "));
}

}  // namespace circlet
