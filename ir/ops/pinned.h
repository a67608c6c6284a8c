#pragma once

// Circle's operators on images are channels-last, and ONNX's are channels-first. Just before such a file is written,
// passes/layout/channels_first.h pins each operator to the layout that it has there. A pinned node is opaque, so no
// rule and no kernel can take it for the operator of its name.

#include "ir/graph.h"

namespace circlet {

namespace attr {
inline constexpr Key<bool> pinned{"pinned"};
/// Of a pinned window: above, left, below and right. Without them, `padding` holds.
inline constexpr Key<Ints> pads{"pads"};
/// Whether an average counts the pads.
inline constexpr Key<bool> counts_pads{"counts_pads"};
/// The rows and the columns by which a transposed convolution's result exceeds its full size.
inline constexpr Key<Ints> output_padding{"output_padding"};
}  // namespace attr

/// The operands keep their roles. Weights are [O,I,H,W], or [I,O,H,W] for TRANSPOSE_CONV.
inline Node pinned_node(Op op, std::vector<const Value*> inputs, const Attributes& attributes) {
  return {.op = Op::Opaque,
          .inputs = std::move(inputs),
          .attributes = attributes.with(attr::pinned(true)),
          .passthrough = std::make_shared<const Passthrough>(Passthrough{.name = to_string(op)})};
}

inline bool is_pinned(const Node& node) { return node.op == Op::Opaque && node.attributes[attr::pinned]; }
/// The node's operator, or the one that it pins.
inline Op operator_of(const Node& node) { return is_pinned(node) ? op_named(op_name(node)).value() : node.op; }

/// Whether a norm scales and shifts all elements alike. Such a GroupNorm is pinned as an INSTANCE_NORM of its groups.
inline bool has_uniform_parameters(const OpView& norm) {
  return std::ranges::all_of(norm.inputs.subspan(1), [](const Value* parameter) {
    if (!parameter->constant || (parameter->type.quantization && parameter->type.quantization->is_per_axis()))
      return false;
    const std::vector<double> elements = parameter->constant->load().to_doubles();
    return std::ranges::adjacent_find(elements, std::not_equal_to()) == elements.end();
  });
}

}  // namespace circlet
