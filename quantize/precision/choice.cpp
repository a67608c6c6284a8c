#include "quantize/precision/choice.h"

#include <algorithm>
#include <cmath>
#include <numeric>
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
    std::vector<const Node*> widened, with_residuals;
    /// The first includes the second.
    double noise = 0, weights_noise = 0;
    double cycles = 0, work = 0;
  };

  Tradeoff(const Graph& graph, const Precisions& precisions, std::vector<Part> parts, const Target& target)
      : graph_(graph),
        precisions_(precisions),
        target_(target),
        costs_(target.costs ? *target.costs : nominal_costs()),
        parts_(std::move(parts)),
        items_(graph.node_count()) {
    costs_.per_byte = 0;
    for (const Node* node : graph.nodes()) items_[node->id] = bit_width(precisions.of(node)) == 8 ? narrow : wide;
    for (size_t i = 0; i < parts_.size(); ++i) {
      for (const Node* node : parts_[i]) items_[node->id] = MinCut::first_item + i;
    }
  }

  void add_cycles(const Cycles& cycles) {
    for (const Node* node : graph_.nodes()) {
      if (precisions_.lists(node) && cycles.only_between_widths.contains(node->output()->name)) {
        std::vector<Use> layers = concatenated(node->output()->uses, {Use{node->inputs[0]->producer, 0}});
        std::erase_if(layers, [](const Use& each) { return !each.node || !weights_spec(each.node->op); });
        terms_.push_back({items_of(layers), {items_[node->id]}, cycles.wide[node->id]});
        continue;
      }
      const double work = precisions_.of(node) == DType::F32 ? 0 : layer_work(*node);
      const bool has_wide_kernel = !weights_spec(node->op) || takes_integers(target_, *node, DType::I16);
      terms_.push_back({{items_[node->id]}, {wide}, cycles.narrow[node->id]});
      terms_.push_back({{narrow}, {items_[node->id]}, has_wide_kernel ? cycles.wide[node->id] : INFINITY, 0, work});
    }
    for (const Value* value : computed_values(graph_)) {
      if (!value->producer || value->type.dtype != DType::F32) continue;
      const Node conversion{.op = Op::Quantize, .inputs = {value}, .outputs = {value}};
      const std::vector<size_t> giver{items_[value->producer->id]}, readers = items_of(value->uses);
      terms_.push_back({giver, readers, costs_.cycles(conversion, precisions_.narrow)});
      terms_.push_back({readers, giver, costs_.cycles(conversion, DType::I16)});
    }
  }

  /// A tensor between parts is rounded once, if either side is narrow.
  void add_activations() {
    std::map<size_t, std::vector<Use>> crossings;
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
      add_noise(std::move(inside), {item});
    }
    for (const auto& [id, uses] : crossings) {
      const Node& giver = *uses[0].node->inputs[uses[0].operand]->producer;
      add_noise({.operands = uses}, concatenated(items_of(uses), {items_[giver.id]}));
    }
  }

  /// On some targets the weights of a wide layer are wide too. On the others, a wide layer may get a residual one,
  /// whose share of the file costs no less than that share of the cycles.
  void add_weights(std::span<const RoundedLayer> layers, const std::set<const Node*>& pinned, const Cycles& cycles) {
    const auto size_of = [](const RoundedLayer& layer) {
      return static_cast<double>(layer.node->inputs[weights_operand(layer.node->op)]->constant->size());
    };
    double all_weights = 0;
    for (const RoundedLayer& layer : layers) all_weights += size_of(layer);
    const double cycles_per_weight = std::accumulate(cycles.narrow.begin(), cycles.narrow.end(), 0.0) / all_weights;
    for (const RoundedLayer& layer : layers) {
      const Node& node = *layer.node;
      const std::optional<LayerFormat> format = layer_format(target_, node, DType::I16);
      const Node sum{.op = Op::Add, .inputs = {node.output(), node.output()}, .outputs = node.outputs};
      size_t cure = format && bit_width(format->weights.dtype) > 8 ? items_[node.id] : narrow;
      if (format && bit_width(format->weights.dtype) <= 8 && !pinned.contains(&node) &&
          takes_integers(target_, sum, DType::I16)) {
        cure = MinCut::first_item + parts_.size() + residuals_.size();
        residuals_.push_back(&node);
        const double second_layer = std::max(cycles.wide[node.id], cycles_per_weight * size_of(layer));
        terms_.push_back({{items_[node.id]}, {cure}, INFINITY});
        terms_.push_back({{narrow}, {cure}, second_layer + costs_.cycles(sum, DType::I16), 0, layer_work(node)});
      }
      if (!precisions_.operators.at(node.output()->name).has_residual) add_noise({.layers = {&layer, 1}}, {cure});
    }
  }

  /// All `layers` together can afford more samples than each alone, so they give the weights' noises their sum.
  void measure(std::span<const RoundedLayer> layers, const Sensitivity& sensitivity) {
    for (size_t i = 0; const double noise : sensitivity(roundings_)) terms_[noisy_terms_[i++]].noise = noise;
    double sum = 0;
    for (const Term& term : terms_) sum += term.is_of_weights ? term.noise : 0;
    const double correction = sum > 0 ? sensitivity({{.layers = layers}})[0] / sum : 1;
    for (Term& term : terms_) term.noise *= term.is_of_weights ? correction : 1;
  }

  /// The one with the least cycles + price * noise + toll * work.
  Choice best(double price, double toll = 0) const {
    // The cut takes whole numbers, whose sum must not overflow.
    constexpr double largest_weight = 1e12;
    double all_cycles = 1;
    for (const Term& term : terms_) all_cycles += std::isfinite(term.cycles) ? term.cycles : 0;
    MinCut cut(parts_.size() + residuals_.size());
    for (const Term& term : terms_) {
      const double share =
          std::min((term.cycles + price * term.noise + toll * term.work) / all_cycles, term.noise > 0 ? 1.0 : 1e3);
      cut.add_cost(term.if_narrow, term.if_wide, std::llround(share * largest_weight));
    }
    cut.solve();
    const auto is_wide = [&](size_t item) { return cut.moves(item); };
    Choice choice;
    for (const Term& term : terms_) {
      if (std::ranges::all_of(term.if_narrow, is_wide) || std::ranges::none_of(term.if_wide, is_wide)) continue;
      choice.noise += term.noise, choice.cycles += term.cycles, choice.work += term.work;
      if (term.is_of_weights) choice.weights_noise += term.noise;
    }
    for (const Part& part : parts_) {
      if (is_wide(items_[part[0]->id])) choice.widened.insert(choice.widened.end(), part.begin(), part.end());
    }
    for (size_t item = MinCut::first_item + parts_.size(); const Node* layer : residuals_) {
      if (is_wide(item++)) choice.with_residuals.push_back(layer);
    }
    return choice;
  }

 private:
  static constexpr size_t narrow = MinCut::always_stays, wide = MinCut::always_moves;

  struct Term {
    std::vector<size_t> if_narrow, if_wide;
    double cycles = 0, noise = 0;
    /// The multiply-adds of a wide layer.
    double work = 0;
    bool is_of_weights = false;
  };

  void add_noise(Rounding rounding, std::vector<size_t> if_narrow) {
    noisy_terms_.push_back(terms_.size());
    terms_.push_back({std::move(if_narrow), {wide}, 0, 0, 0, !rounding.layers.empty()});
    roundings_.push_back(std::move(rounding));
  }

  std::vector<size_t> items_of(const std::vector<Use>& uses) const {
    std::vector<size_t> items;
    for (const Use& use : uses) items.push_back(items_[use.node->id]);
    return items;
  }

  const Graph& graph_;
  const Precisions& precisions_;
  const Target& target_;
  CostModel costs_;
  /// The items of the cut: each part, and then the residual layer that each of these may get.
  std::vector<Part> parts_;
  std::vector<const Node*> residuals_;
  /// By the id of a node.
  std::vector<size_t> items_;
  std::vector<Term> terms_;
  /// What is to be measured, and for which term.
  std::vector<Rounding> roundings_;
  std::vector<size_t> noisy_terms_;
};

/// Noises that were each measured alone, on few samples, do not quite add up. So some finalists run with all their
/// activations rounded, and the estimates between them are corrected alike.
void measure_finalists(std::vector<Candidate>& candidates, const std::vector<double>& weights_noises,
                       const Graph& graph, const Sensitivity& sensitivity, const Recipe& recipe) {
  // The last ones differ only in their weights.
  size_t mixed = 0;
  while (mixed < candidates.size() && candidates[mixed].noise > weights_noises[mixed]) ++mixed;
  if (mixed == 0 || candidates.size() == 1) return;
  std::set<size_t> positions;
  for (const double noise : recipe.precision.finalists) {
    const auto distance = [&](size_t i) { return std::abs(std::log(candidates[i].noise / noise)); };
    positions.insert(std::ranges::min(std::views::iota(size_t{0}, mixed), {}, distance));
  }
  std::vector<Rounding> roundings;
  for (const size_t i : positions) roundings.push_back(in_narrow(graph.nodes(), candidates[i].precisions));
  const std::vector<double> measured = sensitivity(roundings);
  std::map<size_t, double> corrections;
  for (const size_t i : positions) {
    const double noise = measured[corrections.size()];
    corrections[i] = noise > 0 ? noise / (candidates[i].noise - weights_noises[i]) : 1;
  }
  for (size_t i = 0; i < mixed; ++i) {
    const size_t nearest = std::clamp(i, *positions.begin(), *positions.rbegin());
    const auto [before, from] = *std::prev(corrections.upper_bound(nearest));
    const auto [after, to] = *corrections.lower_bound(nearest);
    const double way = static_cast<double>(nearest - before) / static_cast<double>(std::max<size_t>(after - before, 1));
    candidates[i].noise =
        weights_noises[i] + (candidates[i].noise - weights_noises[i]) * from * std::pow(to / from, way);
  }
  double least = INFINITY;
  std::erase_if(candidates,
                [&](const Candidate& each) { return std::exchange(least, std::min(least, each.noise)) <= each.noise; });
}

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

Rounding in_narrow(Part operators, const Precisions& precisions) {
  std::erase_if(operators, [&](const Node* node) { return bit_width(precisions.of(node)) != 8; });
  return Rounding::in(operators);
}

double joint_noise(Part operators, std::span<const RoundedLayer> layers, const Precisions& precisions,
                   const Sensitivity& sensitivity) {
  Rounding all = in_narrow(std::move(operators), precisions);
  all.layers = layers;
  return all.operators.empty() && layers.empty() ? 0 : sensitivity({all})[0];
}

std::vector<Candidate> best_candidates(const Graph& graph, std::span<const RoundedLayer> layers,
                                       const Precisions& precisions, const std::set<const Node*>& pinned,
                                       const Sensitivity& sensitivity, const Cycles& cycles, const Target& target,
                                       const Recipe& recipe) {
  const auto is_free = [&](const Node* node) { return bit_width(precisions.of(node)) == 8 && !pinned.contains(node); };
  std::vector<Part> parts = parts_of(graph, is_free);
  if (parts.empty() &&
      std::ranges::all_of(layers, [&](const RoundedLayer& each) { return pinned.contains(each.node); }))
    return {};
  Tradeoff tradeoff(graph, precisions, std::move(parts), target);
  tradeoff.add_cycles(cycles);
  tradeoff.add_activations();
  tradeoff.add_weights(layers, pinned, cycles);
  tradeoff.measure(layers, sensitivity);

  // Depthwise and transposed convolutions do not add to the budget, so that it holds however they are counted.
  double budget = recipe.precision.max_int16_share < 1 ? 0 : INFINITY;
  for (const Node* node : graph.nodes()) {
    if (node->op == Op::FullyConnected || node->op == Op::Conv2D)
      budget += recipe.precision.max_int16_share * layer_work(*node);
  }
  // A higher price only ever widens more. The last one is a million times the model's cycles.
  constexpr int steps_per_doubling = 8, first_step = -8 * steps_per_doubling, last_step = 20 * steps_per_doubling;
  const double unit = tradeoff.best(0).cycles + 1;
  // Layers that are wide from the start may have used up the budget.
  double pinned_work = 0;
  for (const Node* node : graph.nodes()) pinned_work += precisions.of(node) == DType::I16 ? layer_work(*node) : 0;
  budget = std::max(budget, pinned_work);
  // Where a price would pass the budget, a rising toll on wide layers leaves them to those that gain the most.
  const double largest_toll = 1e3 * unit;
  double toll = 0;
  const auto best_within_budget = [&](double price) {
    Tradeoff::Choice choice = tradeoff.best(price, toll);
    while (choice.work > budget && toll < largest_toll) {
      toll = std::max(toll * std::exp2(1.0 / steps_per_doubling), unit / choice.work / 1024);
      choice = tradeoff.best(price, toll);
    }
    return choice;
  };
  std::vector<Candidate> candidates;
  std::vector<double> weights_noises;
  for (int step = first_step; step <= last_step; ++step) {
    const auto [widened, with_residuals, noise, weights_noise, total, work] =
        best_within_budget(unit * std::exp2(static_cast<double>(step) / steps_per_doubling));
    if (work > budget) break;
    if (!candidates.empty() && noise >= candidates.back().noise) continue;
    while (!candidates.empty() && total <= candidates.back().cycles) candidates.pop_back(), weights_noises.pop_back();
    Precisions& chosen = candidates.emplace_back(Candidate{precisions, noise, total}).precisions;
    for (const Node* node : widened) chosen.set(*node, DType::I16);
    for (const Node* node : with_residuals) chosen.operators.at(node->output()->name).has_residual = true;
    narrow_movement(graph, chosen, pinned);
    weights_noises.push_back(weights_noise);
  }
  measure_finalists(candidates, weights_noises, graph, sensitivity, recipe);
  return candidates;
}

size_t knee_of(const std::vector<Candidate>& candidates, const Recipe::Ambition& ambition, const Recipe& recipe) {
  const auto score = [&](const Candidate& each) {
    const auto times = [&](double noise) { return std::max(each.noise / noise, 1.0); };
    const double cycles = std::max(each.cycles, candidates[0].cycles * (1 + ambition.allowance));
    return std::log1p(cycles) + ambition.worth_of_a_decibel * 10 * std::log10(times(ambition.noise)) +
           recipe.precision.urgency * std::pow(times(recipe.precision.tolerable_noise), 3);
  };
  return std::ranges::min_element(candidates, {}, score) - candidates.begin();
}

}  // namespace circlet::quantizer
