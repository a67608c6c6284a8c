#include "passes/forms/choice.h"

#include <algorithm>
#include <set>

#include "interpreter/evaluate.h"
#include "passes/forms/forms.h"
#include "passes/legalize/decompose/table.h"
#include "passes/quantize/state.h"
#include "quantize/kernels.h"
#include "target/cost.h"
#include "target/legality.h"

namespace circlet {
namespace {

struct Form {
  Rule rule;
  FormStage stage;
  /// Whether it is as accurate as the operator only in 16 bits.
  bool needs_16_bits = false;
};

/// Those that replace one operator.
std::vector<Form> local_forms(const CostModel& costs) {
  using enum FormStage;
  return {
      {convolve_blocks(costs.max_stride), BeforeCalibration},
      {mean_as_sum(), BeforeRounding},
      {decomposition_named("softmax_by_exp"), BeforeRounding, true},
      {reduce_larger_halves(), AfterRounding},
      {convolve_rows(costs.pixels), AfterRounding},
  };
}

std::vector<Form> all_forms(const CostModel& costs, const PassContext& context) {
  using enum FormStage;
  const std::shared_ptr<QuantizationState>& state = context.quantization;
  const auto keep_precision = [state](const Node& original, const Node& copy) {
    if (state->precisions.lists(&original))
      state->precisions.operators[copy.output()->name] = state->precisions.operators.at(original.output()->name);
  };
  std::vector<Form> forms = local_forms(costs);
  // The layer's input and its sum so far stay live beside each tile. The steps of a decoder would each cut the weights
  // in their own way, and no longer share them.
  if (context.options().tokens.size() <= 1)
    forms.push_back({tile_hidden_units(costs.largest_fast_tensor() * 2 / 3, keep_precision), BeforeRounding, true});
  return concatenated(forms, {{tile_rows(costs.largest_fast_tensor()), Tiling}, {copy_input_image(), AfterRounding}});
}

/// The nodes from the id `first` on that the results need.
std::vector<const Node*> new_nodes(const std::vector<Expr>& results, size_t first) {
  std::vector<const Node*> nodes;
  std::set<const Node*> seen;
  const auto visit = [&](const Value* value) {
    if (value && value->producer && value->producer->id >= first && seen.insert(value->producer).second)
      nodes.push_back(value->producer);
  };
  std::ranges::for_each(results, visit, &Expr::value);
  for (size_t next = 0; next < nodes.size();) std::ranges::for_each(nodes[next++]->inputs, visit);
  return nodes;
}

/// The nodes that only `root` needs.
std::vector<const Node*> feeders_of(const Node& root) {
  std::vector<const Node*> nodes{&root};
  std::set<const Node*> seen{&root};
  const auto is_needed = [&](const Value* value) {
    return value->output_count > 0 ||
           std::ranges::any_of(value->uses, [&](const Use& use) { return !seen.contains(use.node); });
  };
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const Value* operand : nodes[i]->inputs) {
      const Node* node = operand ? operand->producer : nullptr;
      if (node && std::ranges::none_of(node->outputs, is_needed) && seen.insert(node).second) nodes.push_back(node);
    }
  }
  return {nodes.begin() + 1, nodes.end()};
}

/// It prices a form by building it beside the node, where nothing reads it.
class Prices {
 public:
  explicit Prices(const Target& target) : costs(target.costs ? *target.costs : nominal_costs()), target_(target) {
    for (const DType dtype : {DType::U8, DType::I8, DType::I16}) {
      for (const Decomposition* row : quantized_routes(target, dtype))
        others_[dtype].push_back({row->name, m_op(row->op), row->rewrite});
      for (const Form& form : target.costs ? local_forms(costs) : std::vector<Form>()) {
        if (dtype == DType::I16 || !form.needs_16_bits) others_[dtype].push_back(form.rule);
      }
    }
  }

  /// Infinite if the target has no form of it.
  double least(const Node& node, DType dtype, Builder& builder) const {
    double cycles = as_it_is(node, dtype);
    for (const Rule& rule : others_.at(dtype)) {
      Match::find(rule.pattern, node, builder, [&](const Match& m) {
        const size_t first = builder.graph().node_count();
        Rewrite form;
        if (try_input([&] { form = rule.rewrite(m); }) || form.results.empty()) return false;
        cycles = std::min(cycles, least(new_nodes(form.results, first), dtype, builder));
        return true;
      });
    }
    return cycles;
  }

  Rewrite if_cheaper(const Rule& rule, const Match& m, DType dtype) const {
    const size_t first = m.builder().graph().node_count();
    Rewrite form;
    if (try_input([&] { form = rule.rewrite(m); }) || form.results.empty()) return {};
    const std::vector<const Node*> added = new_nodes(form.results, first), dropped = feeders_of(m.root());
    const double before = as_it_is(m.root(), dtype) + least(dropped, dtype, m.builder());
    return std::isfinite(before) && least(added, dtype, m.builder()) < before ? form : Rewrite();
  }

  CostModel costs;

 private:
  double as_it_is(const Node& node, DType dtype) const {
    const bool is_taken = quantizer::is_float_computation(node)
                              ? quantizer::takes_integers(target_, node, dtype)
                              : !find_violation(target_, node) && cpu_reason(target_, node).empty();
    return is_taken ? costs.cycles(node, dtype) : INFINITY;
  }

  double least(const std::vector<const Node*>& nodes, DType dtype, Builder& builder) const {
    double cycles = 0;
    for (const Node* node : nodes) cycles += least(*node, dtype, builder);
    return cycles;
  }

  Target target_;
  std::map<DType, Rules> others_{{DType::U8, {}}, {DType::I8, {}}, {DType::I16, {}}};
};

/// The type in which a node computes or is going to, as far as that is known at this stage.
DType type_at(FormStage stage, const Node& node, const PassContext& context) {
  if (stage == FormStage::BeforeCalibration) return context.options().quantize.value_or(DType::F32);
  if (stage == FormStage::BeforeRounding) return context.quantization->precisions.of(&node);
  return node.output()->type.quantization ? node.output()->type.dtype : DType::F32;
}

}  // namespace

Rules cheaper_forms(const PassContext& context, FormStage stage) {
  if (!context.target().costs) return {};
  const auto prices = std::make_shared<const Prices>(context.target());
  Rules rules;
  if (stage == FormStage::AfterRounding) rules.push_back(stay_an_image());
  for (const Form& form : all_forms(prices->costs, context)) {
    if (form.stage != stage) continue;
    rules.push_back({form.rule.name, form.rule.pattern, [=, &context](const Match& m) {
                       const DType dtype = type_at(stage, m.root(), context);
                       const bool fits = dtype == DType::I16 || (bit_width(dtype) == 8 && !form.needs_16_bits);
                       return fits ? prices->if_cheaper(form.rule, m, dtype) : Rewrite();
                     }});
  }
  return rules;
}

std::vector<double> least_cycles(const Graph& graph, DType dtype, const Target& target) {
  // Tiles will keep most tensors in the fast memory.
  Prices prices(target);
  prices.costs.fast_bytes = element_limit;
  const std::vector<const Node*> nodes = graph.nodes();
  Graph scratch = graph.clone(nodes);
  Builder builder(scratch, evaluate);
  std::vector<double> cycles(graph.node_count());
  for (size_t i = 0; i < nodes.size(); ++i) {
    const double least = prices.least(scratch.node(i), dtype, builder);
    cycles[nodes[i]->id] = std::isfinite(least) ? least : prices.costs.cycles(*nodes[i], dtype);
  }
  return cycles;
}

}  // namespace circlet
