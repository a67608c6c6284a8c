#pragma once

// What a target computes in integers. The candidates come from its signatures, and each answer from its legality rules,
// on a copy of the node in those types.

#include "target/target.h"

namespace circlet::quantizer {

struct WeightFormat {
  DType dtype;
  /// A block has 32 neighbours along the last axis.
  Granularity granularity;

  /// Signed weights are symmetric, and leave their lowest code unused unless they have only 4 bits.
  std::pair<float, float> codes() const;
};

struct LayerFormat {
  WeightFormat weights;
  DType bias;
};

/// Whether the node reads or gives floats that the quantizer could replace.
bool is_float_computation(const Node& node);
/// Whether the result takes its elements from several operands, which must then all have its scale.
bool joins_operands(const Node& node);

/// The types in which the target's layers take their activations, its own preference first.
std::vector<DType> activation_types(const Target& target);
/// Throws Unsupported unless it is one of them.
void require_activation_type(const Target& target, DType dtype);

/// The target in which each layer that takes such weights beside such activations takes no others beside them. Throws
/// Unsupported if none does.
Target with_weights_of(Target target, DType activations, DType weights);

/// The formats that the signatures offer a layer beside activations of `dtype`, the finest first.
std::vector<LayerFormat> layer_formats(const Target& target, Op op, DType dtype);
/// The first of them in which the target takes this layer.
std::optional<LayerFormat> layer_format(const Target& target, const Node& layer, DType dtype);

/// Whether the target runs the node with all its activations in `dtype`.
bool takes_integers(const Target& target, const Node& node, DType dtype);
/// Whether the target runs the node on float activations, with that operand in that format.
bool takes_weights(const Target& target, const Node& node, size_t operand, const WeightFormat& format);
/// Whether one QUANTIZE goes from the one type to the other.
bool takes_conversion(const Target& target, DType from, DType to);

}  // namespace circlet::quantizer
