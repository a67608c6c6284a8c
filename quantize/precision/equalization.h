#pragma once

// Where a few channels set the range of a tensor beside a layer, the others have few digits left. These rewrites scale
// the channels to similar sizes, and let the weights make up for it, so the graph computes the same.

#include <set>

#include "quantize/calibration/ranges.h"
#include "quantize/precision/channels.h"
#include "quantize/precision/precisions.h"

namespace circlet::quantizer {

struct EqualizationGoal {
  Resolution resolution;
  /// Whether 8 bits have proved too few, so that small gains count too, and results may take a MUL of 16 bits.
  bool is_needed;
  /// Whether embedding tables may have 8 bits among operators of 16.
  bool includes_tables = false;
  /// Whether a HARD_SWISH or a SiLU may be spelled out, so that scales pass through it.
  bool includes_gates = false;
};

/// By how much the factors for a tensor must divide the noise.
double gain_needed(const TensorStatistics& seen, const EqualizationGoal& goal, const Recipe::Equalization& recipe);

/// Moves scales from the layers that give a tensor into those that read it. `statistics`
/// forgets the tensors between them. Returns whether it moved any.
bool equalize_across_layers(Graph& graph, Statistics& statistics, const EqualizationGoal& goal, const Recipe& recipe);

/// Scales a layer's input or result by a MUL, as SmoothQuant does. `statistics` learns the ranges that change. Returns
/// the names of the MULs that do nothing for the weights.
std::set<std::string> equalize_channels(Graph& graph, const Ranges& ranges, Statistics& statistics,
                                        const EqualizationGoal& goal, const Recipe& recipe);

/// Such a MUL helps only where the width changes. This folds the others back into their layers' weights.
bool remove_idle_factors(Graph& graph, const std::set<std::string>& factors, const Precisions& precisions,
                         Statistics& statistics);

}  // namespace circlet::quantizer
