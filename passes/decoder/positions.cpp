#include "passes/decoder/positions.h"

#include <algorithm>
#include <ranges>

#include "interpreter/evaluate.h"
#include "ir/analysis/constants.h"
#include "ir/build/op_builders.h"
#include "ir/metadata/states.h"

namespace circlet {
namespace {

/// x * factor + shift, of which either may be left out.
struct Affine {
  Expr x, factor = {}, shift = {};

  void multiply(Expr by) {
    factor = factor ? factor * by : by;
    if (shift) shift = shift * by;
  }
  void add(Expr term) {
    if (uniform_value(*term.value()) != 0) shift = shift ? shift + term : term;
  }
};

class MaskWriter {
 public:
  MaskWriter(Graph& step, const std::string& position)
      : step_(step), positional_(positional_values(step, {position})), builder_(step, evaluate) {}

  bool run() {
    bool changed = false;
    // From the end, so that the last of several masks takes in those before it.
    const std::vector<const Node*> nodes = step_.nodes();
    for (const Node* each : std::views::reverse(nodes)) {
      const Node& node = *each;
      if (node.erased || node.op != Op::SelectV2 || !data_operand(node)) continue;
      builder_.set_scope(node.output()->name, node.origins);
      const auto [x, factor, shift] = collapsed(node);
      const Value* result = affine(x, factor, shift).value();
      step_.rename(result, node.output()->name);
      step_.replace(node.output(), result);
      step_.erase_if_unused(&node);
      changed = true;
    }
    return changed;
  }

 private:
  /// The one operand of a MUL, an ADD or a selection that depends on the tokens, if it has the shape of the result.
  std::optional<size_t> data_operand(const Node& node) const {
    if ((node.op != Op::Mul && node.op != Op::Add && node.op != Op::SelectV2) || !is_unfused(node)) return std::nullopt;
    const auto is_data = [&](const Value* x) { return !x->constant && !positional_.contains(x); };
    const auto data = std::ranges::find_if(node.inputs, is_data);
    if (std::ranges::count_if(node.inputs, is_data) != 1 || (*data)->type != node.output()->type ||
        (*data)->type.dtype != DType::F32)
      return std::nullopt;
    return data - node.inputs.begin();
  }

  Affine collapsed(const Node& last) {
    std::vector<const Node*> chain{&last};
    const Value* x = last.inputs[data_operand(last).value()];
    for (; x->has_one_use() && x->producer && data_operand(*x->producer);
         x = chain.back()->inputs[data_operand(*chain.back()).value()])
      chain.push_back(x->producer);
    Affine form{builder_(x)};
    for (; !chain.empty(); chain.pop_back()) {
      const Node& node = *chain.back();
      const size_t data = data_operand(node).value();
      const auto operand = [&](size_t i) { return builder_(node.inputs[i]); };
      if (node.op == Op::Mul) form.multiply(operand(1 - data));
      if (node.op == Op::Add) form.add(operand(1 - data));
      if (node.op != Op::SelectV2) continue;
      const Expr keeps = data == 1 ? operand(0) : ~operand(0), otherwise = operand(3 - data);
      form.multiply(cast(keeps, DType::F32));
      if (uniform_value(*otherwise.value()) != 0) form.add(select(keeps, 0, otherwise));
    }
    return form;
  }

  Graph& step_;
  std::set<const Value*> positional_;
  Builder builder_;
};

}  // namespace

std::set<const Value*> positional_values(const Graph& graph, const std::vector<std::string>& inputs) {
  std::set<const Value*> positional;
  for (const std::string& name : inputs) {
    if (const Value* input = input_named(graph, name)) positional.insert(input);
  }
  const auto is_known = [&](const Value* x) { return !x || x->constant || positional.contains(x); };
  for (const Node* node : graph.nodes()) {
    const bool is_dynamic_shape = node->op == Op::Shape && !node->inputs[0]->type.shape.is_static();
    if (node->is_pure() && (is_dynamic_shape || std::ranges::all_of(node->inputs, is_known)))
      positional.insert(node->outputs.begin(), node->outputs.end());
  }
  return positional;
}

std::vector<const Value*> positional_results(const Graph& graph, const std::set<const Value*>& positional) {
  const auto leaves = [&](const Use& use) { return !use.node->is_pure() || !positional.contains(use.node->output()); };
  std::vector<const Value*> results;
  for (const Node* node : graph.nodes()) {
    for (const Value* result : node->outputs) {
      if (positional.contains(result) && (result->output_count > 0 || std::ranges::any_of(result->uses, leaves)))
        results.push_back(result);
    }
  }
  return results;
}

bool mask_by_arithmetic(Model& model, PassContext& /*context*/) {
  bool changed = false;
  for (const auto& [tokens, graph] : decoder_steps(model))
    changed |= MaskWriter(model.graphs[graph], states_of(model).position).run();
  return changed;
}

}  // namespace circlet
