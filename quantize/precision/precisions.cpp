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
  std::erase_if(added, [&](const Node* node) { return precisions.operators.contains(node->output()->name); });
}

}  // namespace

DType Precisions::of(const Node* node) const {
  const auto found = node && node->is_pure() ? operators.find(node->output()->name) : operators.end();
  return found == operators.end() ? DType::F32 : found->second.dtype;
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
  std::erase_if(added, [&](const Node* node) {
    return !is_float_computation(*node) || precisions.operators.contains(node->output()->name);
  });
  keep_pieces_float(added, precisions);
  const auto widen_to = [&](const Node* node, const Node* other) {
    if (precisions.of(other) == DType::F32 || precisions.of(node) == DType::I16) return;
    const Precision& given = precisions.operators.at(other->output()->name);
    precisions.operators[node->output()->name] = {given.dtype, given.is_per_tensor && !weights_spec(other->op)};
  };
  for (const Node* node : std::views::reverse(added)) {
    for (const Value* result : node->outputs) {
      for (const Use& use : result->uses) widen_to(node, use.node);
    }
  }
  for (const Node* node : added) {
    const DType before =
        info(node->op).operands.find(OperandRole::Data) ? precisions.of(data_of(*node).producer) : DType::F32;
    const bool only_moves = info(node->op).quantization == QuantizationRule::SameScale;
    if (precisions.of(node) == DType::F32 || (only_moves && bit_width(before) == 8))
      precisions.set(*node, before != DType::F32 ? before : precisions.may_widen ? DType::I16 : precisions.narrow);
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
  // A whole number that does not fit would wrap, so it gets all the room that there is.
  if (may_widen && node.op == Op::Cast && node.inputs[0]->type.dtype != Bool && takes(I16)) return I16;
  if (takes(own)) return own;
  if (may_widen && (takes(I16) || can_decompose(I16))) return I16;
  if (takes(narrow)) return narrow;
  if (takes_conversion(target, narrow, other_sign) && takes(other_sign)) return other_sign;
  return can_decompose(narrow) ? std::optional(narrow) : std::nullopt;
}

}  // namespace circlet::quantizer
