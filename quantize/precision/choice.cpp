#include "quantize/precision/choice.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "ir/analysis/cost.h"
#include "quantize/annotate.h"
#include "quantize/kernels.h"
#include "support/min_cut.h"
#include "target/cost.h"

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

/// Every cost of a choice has one form: it arises if any of some parts is narrow while any of some others is wide. For
/// a given price of noise, the best choice is therefore a minimum cut.
class Tradeoff {
 public:
  struct Choice {
    std::vector<const Node*> widened;
    double noise = 0, cycles = 0;
  };

  Tradeoff(const Graph& graph, const Precisions& precisions, std::vector<Part> parts)
      : graph_(graph), parts_(std::move(parts)), items_(graph.node_count()) {
    for (const Node* node : graph.nodes()) items_[node->id] = bit_width(precisions.of(node)) == 8 ? narrow : wide;
    for (size_t i = 0; i < parts_.size(); ++i) {
      for (const Node* node : parts_[i]) items_[node->id] = MinCut::first_item + i;
    }
  }

  void add_cycles(const Cycles& cycles, const Precisions& precisions, const Target& target) {
    for (const Node* node : graph_.nodes()) {
      const bool has_wide_kernel = !weights_spec(node->op) || takes_integers(target, *node, DType::I16);
      terms_.push_back({{items_[node->id]}, {wide}, cycles.narrow[node->id]});
      terms_.push_back({{narrow}, {items_[node->id]}, has_wide_kernel ? cycles.wide[node->id] : INFINITY});
    }
    CostModel costs = target.costs ? *target.costs : nominal_costs();
    costs.per_byte = 0;
    for (const Value* value : computed_values(graph_)) {
      if (!value->producer || value->type.dtype != DType::F32) continue;
      const Node conversion{.op = Op::Quantize, .inputs = {value}, .outputs = {value}};
      const std::vector<size_t> giver{items_[value->producer->id]}, readers = items_of(value->uses);
      terms_.push_back({giver, readers, costs.cycles(conversion, precisions.narrow)});
      terms_.push_back({readers, giver, costs.cycles(conversion, DType::I16)});
    }
  }

  /// A tensor between parts is rounded once, if either side is narrow.
  void add_noises(const Sensitivity& sensitivity) {
    std::vector<Rounding> roundings;
    std::map<size_t, std::vector<Use>> crossings;
    const size_t first = terms_.size();
    for (const Part& part : parts_) {
      const size_t item = items_[part[0]->id];
      Rounding inside = Rounding::in(part);
      std::erase_if(inside.operands, [&](const Use& use) {
        const Value& value = *use.node->inputs[use.operand];
        if (value.producer) crossings[value.id].push_back(use);
        return value.producer != nullptr;
      });
      std::erase_if(inside.results, [&](const Value* value) {
        const auto is_in_another_part = [&](size_t other) { return other != item && other >= MinCut::first_item; };
        return value->output_count == 0 && std::ranges::all_of(items_of(value->uses), is_in_another_part);
      });
      if (inside.operands.empty() && inside.results.empty() && stands_alone(*part[0])) continue;
      roundings.push_back(std::move(inside));
      terms_.push_back({{item}, {wide}});
    }
    for (const auto& [id, uses] : crossings) {
      const Node& giver = *uses[0].node->inputs[uses[0].operand]->producer;
      roundings.push_back({.operands = uses});
      terms_.push_back({concatenated(items_of(uses), {items_[giver.id]}), {wide}});
    }
    for (size_t i = first; const double noise : sensitivity(roundings)) terms_[i++].noise = noise;
  }

  /// The one with the least cycles + price * noise.
  Choice best(double price) const {
    // The cut takes whole numbers, whose sum must not overflow.
    constexpr double largest_weight = 1e12;
    double all_cycles = 1;
    for (const Term& term : terms_) all_cycles += std::isfinite(term.cycles) ? term.cycles : 0;
    MinCut cut(parts_.size());
    for (const Term& term : terms_) {
      const double share = std::min((term.cycles + price * term.noise) / all_cycles, term.noise > 0 ? 1.0 : 1e3);
      cut.add_cost(term.if_narrow, term.if_wide, std::llround(share * largest_weight));
    }
    cut.solve();
    const auto is_wide = [&](size_t item) { return cut.moves(item); };
    Choice choice;
    for (const Term& term : terms_) {
      if (std::ranges::all_of(term.if_narrow, is_wide) || std::ranges::none_of(term.if_wide, is_wide)) continue;
      choice.noise += term.noise, choice.cycles += term.cycles;
    }
    for (const Part& part : parts_) {
      if (is_wide(items_[part[0]->id])) choice.widened.insert(choice.widened.end(), part.begin(), part.end());
    }
    return choice;
  }

 private:
  static constexpr size_t narrow = MinCut::always_stays, wide = MinCut::always_moves;

  struct Term {
    std::vector<size_t> if_narrow, if_wide;
    double cycles = 0, noise = 0;
  };

  std::vector<size_t> items_of(const std::vector<Use>& uses) const {
    std::vector<size_t> items;
    for (const Use& use : uses) items.push_back(items_[use.node->id]);
    return items;
  }

  const Graph& graph_;
  std::vector<Part> parts_;
  /// By the id of a node.
  std::vector<size_t> items_;
  std::vector<Term> terms_;
};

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
  return sensitivity({Rounding::in(operators)})[0] <= recipe.precision.tolerable_noise;
}

std::vector<Candidate> best_candidates(const Graph& graph, const Precisions& precisions,
                                       const std::set<const Node*>& pinned, const Sensitivity& sensitivity,
                                       const Cycles& cycles, const Target& target, const Recipe& recipe) {
  std::vector<Part> parts =
      parts_of(graph, [&](const Node* node) { return bit_width(precisions.of(node)) == 8 && !pinned.contains(node); });
  if (parts.empty()) return {};
  Tradeoff tradeoff(graph, precisions, std::move(parts));
  tradeoff.add_cycles(cycles, precisions, target);
  tradeoff.add_noises(sensitivity);

  // Depthwise and transposed convolutions do not add to the budget, so that it holds however they are counted.
  double budget = recipe.precision.max_int16_share < 1 ? 0 : INFINITY;
  for (const Node* node : graph.nodes()) {
    if (node->op == Op::FullyConnected || node->op == Op::Conv2D)
      budget += recipe.precision.max_int16_share * layer_work(*node);
    if (precisions.of(node) == DType::I16) budget -= layer_work(*node);
  }
  // A higher price only ever widens more. The last one is a million times the model's cycles.
  constexpr int steps_per_doubling = 8, first_step = -8 * steps_per_doubling, last_step = 20 * steps_per_doubling;
  const double unit = tradeoff.best(0).cycles + 1;
  std::vector<Candidate> candidates;
  for (int step = first_step; step <= last_step; ++step) {
    const auto [widened, noise, total] =
        tradeoff.best(unit * std::exp2(static_cast<double>(step) / steps_per_doubling));
    double work = 0;
    for (const Node* node : widened) work += layer_work(*node);
    if (work > std::max(budget, 0.0)) break;
    if (!candidates.empty() && noise >= candidates.back().noise) continue;
    Precisions& chosen = candidates.emplace_back(Candidate{precisions, noise, total}).precisions;
    for (const Node* node : widened) chosen.set(*node, DType::I16);
    narrow_movement(graph, chosen, pinned);
  }
  return candidates;
}

size_t knee_of(const std::vector<Candidate>& candidates, const Recipe& recipe) {
  // Above the tolerable noise a decibel is worth any cycles, and below it only a few.
  const auto score = [&](const Candidate& each) {
    const auto decibels_above = [&](double goal) { return 10 * std::log10(std::max(each.noise / goal, 1.0)); };
    return std::log1p(each.cycles) + decibels_above(recipe.precision.tolerable_noise) +
           recipe.precision.worth_of_a_decibel * decibels_above(recipe.precision.intended_noise);
  };
  return std::ranges::min_element(candidates, {}, score) - candidates.begin();
}

}  // namespace circlet::quantizer
