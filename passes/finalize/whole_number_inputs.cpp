#include "passes/finalize/whole_number_inputs.h"

#include <algorithm>
#include <map>

#include "ir/analysis/ranges.h"
#include "ir/build/quantized.h"
#include "quantize/materialize.h"
#include "target/legality.h"

namespace circlet {
namespace {

bool is_worth_replacing(const Node& cast, const Target& target) {
  const bool is_on_cpu = !cpu_reason(target, cast).empty();
  const bool is_illegal =
      find_violation(is_on_cpu && target.cpu_runtime ? *target.cpu_runtime : target, cast).has_value();
  const Type &from = cast.inputs[0]->type, &to = cast.output()->type;
  if (!to.quantization) return is_illegal && to.dtype == DType::F32;
  return (is_on_cpu || is_illegal) && holds_whole_numbers(to) &&
         whole_numbers_of(to.dtype).holds(whole_numbers_of(from.dtype));
}

/// The nodes between an input and its CASTs, with those, each after its producer. Empty if another node reads it.
std::vector<const Node*> way_to_casts(const Value& input, const Target& target) {
  std::vector<const Node*> nodes;
  for (std::vector<const Value*> copies{&input}; !copies.empty();) {
    const Value& copy = *copies.back();
    copies.pop_back();
    if (copy.output_count > 0) return {};
    for (const auto& [node, operand] : copy.uses) {
      if (operand != 0 || node->outputs.size() != 1) return {};
      nodes.push_back(node);
      if (info(node->op).quantization == QuantizationRule::SameScale) {
        copies.push_back(node->output());
      } else if (node->op != Op::Cast || !is_worth_replacing(*node, target)) {
        return {};
      }
    }
  }
  return nodes;
}

/// Vela crashes on bytes that are transposed and then widened, so they are widened first.
bool is_widened_behind_transpose(const std::vector<const Node*>& nodes) {
  const auto is_wide = [](const Node* node) {
    return node->output()->type.dtype == DType::I16 && node->is_quantized();
  };
  const auto widens = [&](const Node* node) {
    const auto by_quantize = [&](const Use& use) { return use.node->op == Op::Quantize && is_wide(use.node); };
    return node->op == Op::Cast && (is_wide(node) || std::ranges::any_of(node->output()->uses, by_quantize));
  };
  return std::ranges::count(nodes, Op::Transpose, &Node::op) > 0 && std::ranges::any_of(nodes, widens);
}

/// A QUANTIZE behind the CAST reads the input's codes itself.
void replace_cast(Graph& graph, const Value& whole, Expr codes, const Target& target) {
  std::vector<const Value*> results;
  for (const Use& use : whole.uses) {
    if (use.node->op == Op::Quantize) results.push_back(use.node->output());
  }
  results.push_back(&whole);
  for (const Value* result : results) {
    codes.builder().set_scope(result->name, result->producer->origins);
    graph.replace(result, quantizer::converted(codes, result->type, target).value());
  }
}

}  // namespace

bool scale_whole_number_inputs(Model& model, PassContext& context) {
  Graph& graph = model.main();
  Builder builder(graph, nullptr);
  std::vector<const Value*> inputs = graph.inputs();
  for (const Value*& input : inputs) {
    const Type& type = input->type;
    if (!is_integer(type.dtype) || type.quantization) continue;
    const std::vector<const Node*> nodes = way_to_casts(*input, context.target());
    if (nodes.empty() || bit_width(type.dtype) > 16) continue;
    const Value* scaled = graph.add_value({.name = input->name, .type = {type.dtype, type.shape, shared({{1}, {0}})}});
    builder.set_scope(input->name, {input->name});
    const Type first{is_widened_behind_transpose(nodes) ? DType::I16 : type.dtype, {}, scaled->type.quantization};
    std::map<const Value*, Expr> copies{
        {std::exchange(input, scaled), quantizer::converted(builder(scaled), first, context.target())}};
    for (const Node* node : nodes) {
      std::vector<Expr> operands;
      for (const Value* x : node->inputs) operands.push_back(operands.empty() ? copies.at(x) : builder(x));
      builder.set_scope(node->output()->name, node->origins);
      if (node->op == Op::Cast) {
        replace_cast(graph, *node->output(), operands[0], context.target());
      } else {
        copies[node->output()] = builder.add(node->op, operands, node->attributes);
      }
    }
  }
  if (inputs == graph.inputs()) return false;
  graph.eliminate_dead_code();
  graph.set_inputs(std::move(inputs));
  return true;
}

}  // namespace circlet
