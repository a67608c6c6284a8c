#include "frontend/onnx/builders/sequences.h"

namespace circlet::from_onnx {
namespace {

constexpr std::string_view unknown_items =
    "a sequence must be known at compile time, and this one passes through a branch or a loop that depends on the data";

}  // namespace

Expr make_sequence(Import& import, std::vector<Expr> items) {
  const Value* stand_in = import.graph.add_value({.type = {DType::Bool}});
  import.sequences[stand_in] = std::move(items);
  return import.builder(stand_in);
}

const std::vector<Expr>& items_of(const Import& import, Expr sequence) {
  const auto found = import.sequences.find(sequence.value());
  require<Unsupported>(found != import.sequences.end(), "{}", unknown_items);
  return found->second;
}

void require_no_sequence(const Import& import, const std::vector<Expr>& values) {
  for (const Expr& value : values) require<Unsupported>(!import.sequences.contains(value.value()), "{}", unknown_items);
}

void require_sequences_resolved(const Import& import) {
  if (import.sequences.empty()) return;
  for (const Node* node : import.graph.nodes()) {
    for (const Value* input : node->inputs) {
      if (import.sequences.contains(input)) fail<Unsupported>("{}: {}", describe(*node), unknown_items);
    }
  }
}

}  // namespace circlet::from_onnx
