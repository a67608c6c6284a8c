#include "quantize/precision/choice.h"

#include <algorithm>
#include <ranges>

#include "ir/analysis/cost.h"
#include "quantize/kernels.h"

namespace circlet::quantizer {
namespace {

/// All other nodes form a part with those that they are connected to: to change the type between them gains nothing.
std::vector<Part> parts_of(const Graph& graph, const std::function<bool(const Node*)>& is_free) {
  std::vector<Part> parts;
  std::vector<bool> is_taken(graph.node_count());
  for (const Node* start : graph.nodes()) {
    if (!is_free(start) || is_taken[start->id]) continue;
    Part& part = parts.emplace_back(Part{start});
    is_taken[start->id] = true;
    const auto take = [&](const Node* node) {
      if (!node || !is_free(node) || stands_alone(*node) || is_taken[node->id]) return;
      is_taken[node->id] = true;
      part.push_back(node);
    };
    for (size_t i = 0; !stands_alone(*start) && i < part.size(); ++i) {
      for (const Value* value : concatenated(part[i]->inputs, part[i]->outputs)) {
        if (!value || value->type.dtype != DType::F32 || !value->producer) continue;
        take(value->producer);
        if (value->producer == part[i]) std::ranges::for_each(value->uses, take, &Use::node);
      }
    }
  }
  return parts;
}

double layer_work(const Node& node) { return weights_spec(node.op) ? nominal_multiply_adds(node) : 0; }

}  // namespace

bool stands_alone(const Node& node) {
  return weights_spec(node.op) || (node.op == Op::Gather && node.inputs[0]->constant);
}

void narrow_movement(const Graph& graph, Precisions& precisions, const std::set<const Node*>& pinned) {
  const DType narrow = precisions.narrow;
  const auto is_wide_move = [&](const Node* node) {
    return precisions.of(node) == DType::I16 && !pinned.contains(node) &&
           info(node->op).quantization == QuantizationRule::SameScale;
  };
  const auto is_read_narrow = [&](const Value* value) {
    return value->output_count == 0 &&
           std::ranges::all_of(value->uses, [&](const Use& use) { return precisions.of(use.node) == narrow; });
  };
  const std::vector<const Node*> nodes = graph.nodes();
  for (const Node* node : nodes) {
    if (is_wide_move(node) && precisions.of(data_of(*node).producer) == narrow) precisions.set(*node, narrow);
  }
  for (const Node* node : std::views::reverse(nodes)) {
    if (is_wide_move(node) && std::ranges::all_of(node->outputs, is_read_narrow)) precisions.set(*node, narrow);
  }
}

bool is_accurate_enough(Part operators, const Precisions& precisions, const Sensitivity& sensitivity,
                        const Recipe& recipe) {
  std::erase_if(operators, [&](const Node* node) { return bit_width(precisions.of(node)) != 8; });
  return sensitivity({operators})[0] <= recipe.precision.tolerable_noise;
}

Precisions widened_where_needed(const Graph& graph, Precisions precisions, const std::set<const Node*>& pinned,
                                const Sensitivity& sensitivity, const Target& target, const Recipe& recipe) {
  const double intended_noise = recipe.precision.intended_noise;
  const std::vector<Part> parts =
      parts_of(graph, [&](const Node* node) { return bit_width(precisions.of(node)) == 8 && !pinned.contains(node); });
  if (parts.empty()) return precisions;
  const std::vector<double> noises = sensitivity(parts);
  const auto widen = [&](int64_t part) {
    for (const Node* node : parts[part]) precisions.set(*node, DType::I16);
  };

  // Depthwise and transposed convolutions do not add to the budget, so that it holds however they are counted.
  double budget = 0;
  for (const Node* node : graph.nodes()) {
    if (node->op == Op::FullyConnected || node->op == Op::Conv2D)
      budget += recipe.precision.max_int16_share * layer_work(*node);
    if (precisions.of(node) == DType::I16) budget -= layer_work(*node);
  }
  Ints layers, others;
  for (int64_t i = 0; i < std::ssize(parts); ++i) (weights_spec(parts[i][0]->op) ? layers : others).push_back(i);
  std::ranges::sort(layers, {}, [&](int64_t i) { return std::pair(-noises[i] / (layer_work(*parts[i][0]) + 1), i); });
  double noise = 0;
  for (const int64_t i : layers) noise += noises[i];
  for (const int64_t i : layers) {
    const Node& layer = *parts[i][0];
    if (noise <= intended_noise || layer_work(layer) > budget || !takes_integers(target, layer, DType::I16)) continue;
    widen(i);
    budget -= layer_work(layer);
    noise -= noises[i];
  }

  // The other parts cost no multiply-adds. They stay narrow as long as they add little to what is left.
  std::ranges::sort(others, {}, [&](int64_t i) { return std::pair(noises[i], i); });
  double allowed = std::max(noise * recipe.precision.negligible_noise, intended_noise - noise);
  for (const int64_t i : others) {
    if ((allowed -= noises[i]) < 0) widen(i);
  }
  narrow_movement(graph, precisions, pinned);
  return precisions;
}

}  // namespace circlet::quantizer
