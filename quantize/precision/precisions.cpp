#include "quantize/precision/precisions.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "ir/build/builder.h"
#include "quantize/kernels.h"

namespace circlet::quantizer {
namespace {

/// Lists as float, and takes out of `added`, the pieces of each operator that is listed so.
/// A piece has the stem of its operator's name.
void keep_pieces_float(std::vector<const Node*>& added, Precisions& precisions) {
  std::set<std::string> stems;
  for (const auto& [name, precision] : precisions.operators) {
    if (precision.dtype == DType::F32) stems.insert(stem_of(name));
  }
  for (const Node* node : added) {
    if (stems.contains(stem_of(node->output()->name))) precisions.set(*node, DType::F32);
  }
  std::erase_if(added, [&](const Node* node) { return precisions.lists(node); });
}

}  // namespace

DType Precisions::of(const Node* node) const {
  return lists(node) ? operators.at(node->output()->name).dtype : DType::F32;
}

Precisions uniform_precisions(const Graph& graph, DType dtype, const Target& target, bool mixes) {
  const std::vector<DType> dtypes = concatenated(concatenated({dtype}, activation_types(target)), {DType::I8});
  Precisions precisions{.narrow = *std::ranges::find(dtypes, 8, bit_width)};
  const bool converts =
      takes_conversion(target, precisions.narrow, DType::I16) || takes_conversion(target, DType::I8, DType::I16);
  precisions.may_widen = dtype == DType::I16 || (mixes && converts);
  for (const Node* node : graph.nodes()) {
    if (is_float_computation(*node)) precisions.set(*node, dtype);
  }
  return precisions;
}

void inherit_precisions(const Graph& graph, Precisions& precisions) {
  std::vector<const Node*> added = graph.nodes();
  std::erase_if(added, [&](const Node* node) { return !is_float_computation(*node) || precisions.lists(node); });
  keep_pieces_float(added, precisions);
  const auto widen_to = [&](const Node* node, const Node* reader) {
    if (!precisions.lists(reader)) return;
    const Precision given = precisions.operators.at(reader->output()->name);
    if (!precisions.lists(node) || bit_width(given.dtype) > bit_width(precisions.of(node)))
      precisions.operators[node->output()->name] = {given.dtype, given.is_per_tensor && !weights_spec(reader->op)};
  };
  for (const Node* node : std::views::reverse(added)) {
    for (const Value* result : node->outputs) {
      for (const Use& use : result->uses) widen_to(node, use.node);
    }
  }
  for (const Node* node : added) {
    const Node* before = info(node->op).operands.find(OperandRole::Data) ? data_of(*node).producer : nullptr;
    const bool only_moves = info(node->op).quantization == QuantizationRule::SameScale;
    if (!precisions.lists(node))
      precisions.set(*node, precisions.lists(before) ? precisions.of(before) : precisions.widest());
    if (only_moves && bit_width(precisions.of(before)) < bit_width(precisions.of(node)))
      precisions.set(*node, precisions.of(before));
  }
}

std::optional<DType> kernel_type(const Node& node, const Precisions& precisions, const Target& target,
                                 const std::function<bool(DType)>& decomposes) {
  using enum DType;
  const DType own = precisions.of(&node), narrow = precisions.narrow, other_sign = narrow == U8 ? I8 : U8;
  if (own == F32 || !is_float_computation(node)) return std::nullopt;
  const auto takes = [&](DType dtype) { return takes_integers(target, node, dtype); };
  const auto can_decompose = [&](DType dtype) { return decomposes && decomposes(dtype); };
  // Wide layers cost much, so only the search or the user makes them so.
  const bool may_widen = own == I16 || (precisions.may_widen && !weights_spec(node.op));
  if (takes(own)) return own;
  if (node.op == Op::Cast) return std::nullopt;
  if (may_widen && (takes(I16) || can_decompose(I16))) return I16;
  if (takes(narrow)) return narrow;
  if (takes_conversion(target, narrow, other_sign) && takes(other_sign)) return other_sign;
  return can_decompose(narrow) ? std::optional(narrow) : std::nullopt;
}

}  // namespace circlet::quantizer
