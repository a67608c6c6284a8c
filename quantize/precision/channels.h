#pragma once

// The channels of a tensor beside a layer: how large they get, and what it gains to scale them.

#include <map>

#include "quantize/observe.h"

namespace circlet::quantizer {

using PerChannel = std::vector<float>;

PerChannel reciprocals(PerChannel factors);
/// The range of a tensor after each channel is multiplied by its factor.
Interval scaled_range(const ChannelObserver& seen, const Interval& relevant, const PerChannel& factors);

/// Some rows of the weights of each layer that is asked about. It keeps them, since to load all rows takes long.
class SampledWeights {
 public:
  class Sample;
  const Sample& of(const Node& layer);

 private:
  std::map<std::pair<const Value*, Op>, std::shared_ptr<const Sample>> by_weights_;
};

/// How much each channel weighs in the layers that read it, directly or behind elementwise operators. Empty if none
/// does.
PerChannel importances_of(const Value& value, SampledWeights& weights);
/// How large each channel is to be allowed to get. Large weights say that a channel is meant to be quiet, so with
/// `importances` such a channel gets less room than it would for being quiet by chance.
PerChannel magnitudes_of(const Value& value, const ChannelObserver& seen, const Interval& relevant,
                         const PerChannel& importances, const Recipe& recipe);

/// Whether the weights of a layer can make up for a factor on each channel of its input, or give its result one.
bool is_scalable(const Node& layer, const Recipe& recipe);
/// Such layers, by the id of the tensor that they read.
std::map<size_t, std::vector<const Node*>> scalable_layers_by_input(const Graph& graph, const Recipe& recipe);
/// Whether a factor passes through its fused activation.
bool has_homogeneous_activation(const Node& node);
/// Multiplies a constant operand by `factors` along an axis.
void scale_operand(Graph& graph, const Node& layer, size_t operand, int64_t axis, const PerChannel& factors);
/// For layers whose input is divided by the same factors, as their moments then are.
void scale_input_channels(Graph& graph, Statistics& statistics, const std::vector<const Node*>& layers,
                          const PerChannel& factors);
void scale_output_channels(Graph& graph, Statistics& statistics, const Node& layer, const PerChannel& factors);

/// The number of codes that the range of a layer's input is cut into, and the largest code of its weights.
struct Resolution {
  double activations, weights;
};

struct Gain {
  PerChannel factors = {};
  /// By which they divide the noise in the results of the layers.
  double gain = 1;
};

/// The best factors for the input of some layers, among SmoothQuant's for several strengths. `adjust` makes each
/// candidate one that can be applied.
Gain best_factors(const Value& input, const TensorStatistics& seen, const std::vector<const Node*>& layers,
                  const Resolution& resolution, const std::function<PerChannel(PerChannel)>& adjust,
                  SampledWeights& weights, const Recipe& recipe);

}  // namespace circlet::quantizer
