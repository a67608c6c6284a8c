#pragma once

// What a target computes in integers. Each answer comes from its legality rules, on a copy of the node in those types.

#include <optional>

#include "quantize/weights/rounding.h"
#include "target/target.h"

namespace circlet::quantizer {

/// Whether the node reads or gives floats that the quantizer could replace.
bool is_float_computation(const Node& node);

/// Whether the target runs the node with all its activations in `dtype`.
bool takes_integers(const Target& target, const Node& node, DType dtype);

/// The finest format that a layer's weights can have beside activations of `dtype`.
std::optional<WeightFormat> weight_format(const Target& target, const Node& layer, DType dtype);

/// Whether the target runs the node on float activations, with that operand in that format.
bool takes_weights(const Target& target, const Node& node, size_t operand, const WeightFormat& format);

/// Whether one QUANTIZE goes from the one type to the other.
bool takes_conversion(const Target& target, DType from, DType to);

}  // namespace circlet::quantizer
