#pragma once

// Which operators of a model that is asked for in 8 bits get 16, and which layers get more bits for their weights.

#include <set>

#include "quantize/precision/precisions.h"
#include "quantize/precision/sensitivity.h"

namespace circlet::quantizer {

/// Gives a `NoiseMeter` these roundings.
using Sensitivity = std::function<std::vector<double>(const std::vector<Rounding>&)>;

/// By the id of a node.
struct Cycles {
  std::vector<double> narrow, wide;
  /// The results of the MULs that are folded away, unless they are wider than a layer beside them.
  std::set<std::string> only_between_widths = {};
};

/// A layer is a part of its own, and so is the lookup in a table, whose size doubles with its type.
bool stands_alone(const Node& node);

/// To move elements in 16 bits is no use if they come in 8, or if all their users want 8.
void narrow_movement(const Graph& graph, Precisions& precisions, const std::set<const Node*>& pinned);

/// The rounding in those of the operators that have 8 bits.
Rounding in_narrow(Part operators, const Precisions& precisions);

/// What 8 bits in all these operators that have them, and these weights, lose together.
double joint_noise(Part operators, std::span<const RoundedLayer> layers, const Precisions& precisions,
                   const Sensitivity& sensitivity);

/// A choice of precisions, with the estimates of its noise and of its cycles.
struct Candidate {
  Precisions precisions;
  double noise, cycles;
};

/// The choices that no other beats in both, with each added operator counted, and the cheapest first. The wide
/// layers have at most the recipe's share. The operators in `pinned` stay as they are.
std::vector<Candidate> best_candidates(const Graph& graph, std::span<const RoundedLayer> layers,
                                       const Precisions& precisions, const std::set<const Node*>& pinned,
                                       const Sensitivity& sensitivity, const Cycles& cycles, const Target& target,
                                       const Recipe& recipe);

/// The position of the one beyond which less noise is not worth its cycles, or is less than is intended.
size_t knee_of(const std::vector<Candidate>& candidates, const Recipe::Ambition& ambition, const Recipe& recipe);

}  // namespace circlet::quantizer
