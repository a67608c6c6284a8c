// What the user of a quantized model would not expect of it.
#include <map>

#include "ir/text/printer.h"
#include "passes/finalize/notices.h"
#include "passes/quantize/state.h"
#include "target/legality.h"

namespace circlet {
namespace {

bool holds_floats(const Value* value) { return value && is_float(value->type.dtype) && !is_empty_tensor(value); }

bool computes_in_floats(const Node& node) {
  if (node.op == Op::Quantize || node.op == Op::Dequantize || node.op == Op::Shape) return false;
  return std::ranges::any_of(node.inputs, holds_floats) || std::ranges::any_of(node.outputs, holds_floats);
}

bool quantizes_activations(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node* node) {
    const bool is_lookup = node->op == Op::Gather && node->inputs[0]->constant;
    return !is_lookup && !node->outputs.empty() && node->output()->type.quantization &&
           !std::ranges::all_of(node->inputs, [](const Value* x) { return !x || x->constant; });
  });
}

bool is_float_model(const Model& model, const PassContext& context) {
  return !context.options().quantize && std::ranges::none_of(model.graphs, quantizes_activations);
}

bool has_integer_kernel(const Target& target, Op op) {
  return target.row(op) && target.row(op)->types.quantized_dtype();
}

std::string why_float(const Node& node, const PassContext& context) {
  const quantizer::Precisions& precisions = context.quantization->precisions;
  if (!context.options().config.empty() && node.is_pure() && precisions.operators.contains(node.output()->name) &&
      precisions.of(&node) == DType::F32)
    return "--config asks for it";
  if (!node.is_pure() || node.op == Op::Cast ||
      (context.has_target() && !has_integer_kernel(context.target(), node.op)))
    return "the target has no integer kernel for it";
  if (!context.options().quantize) {
    for (const Value* operand : node.inputs) {
      const bool is_dequantized = operand && operand->producer && operand->producer->op == Op::Dequantize;
      if (holds_floats(operand) && !is_dequantized && !operand->constant)
        return fmt::format("its operand {} is not quantized", quote(operand->name));
    }
    const auto quantizes = [](const Use& use) { return use.node->op == Op::Quantize; };
    if (!node.output()->has_one_use() || !std::ranges::all_of(node.output()->uses, quantizes))
      return "its result is read as floats";
  }
  return "the target has no integer kernel for these types, scales or constants";
}

}  // namespace

bool report_float_operators(Model& model, PassContext& context) {
  if (is_float_model(model, context)) return false;
  std::map<std::string, int64_t> counts;
  for (const Graph& graph : model.graphs) {
    for (const Node* node : graph.nodes()) {
      if (!computes_in_floats(*node)) continue;
      ++counts[name_text(op_name(*node))];
      context.remarks.push_back({Remark::Kind::StaysFloat, node->origins,
                                 fmt::format("{} stays float: {}", describe(*node), why_float(*node, context))});
    }
  }
  if (!counts.empty())
    context.notify("these operators compute in floats, and --explain says why: " + counts_text(counts));
  return false;
}

bool report_cpu_operators(Model& model, PassContext& context) {
  const Target& target = context.final_target();
  const bool has_floats =
      std::ranges::any_of(model.main().nodes(), [](const Node* node) { return computes_in_floats(*node); });
  if (is_float_model(model, context) && has_floats && target.cpu_types.has({DType::F32})) {
    context.notify("the target's NPU computes only in integers, so this model runs on its CPU: use --quantize");
    return false;
  }
  std::map<std::string, std::map<std::string, int64_t>> counts;
  for (const Graph& graph : model.graphs) {
    for (const Node* node : graph.nodes()) {
      if (const std::string reason = cpu_reason(target, *node); !reason.empty())
        ++counts[reason][name_text(op_name(*node))];
    }
  }
  for (const auto& [reason, operators] : counts)
    context.notify(fmt::format("the target leaves these operators to the CPU {}: {}", reason, counts_text(operators)));
  return false;
}

bool report_slow_convolutions(Model& model, PassContext& context) {
  std::vector<const Node*> slow;
  for (const Graph& graph : model.graphs) {
    std::ranges::copy_if(graph.nodes(), std::back_inserter(slow), [](const Node* node) {
      return node->op == Op::Conv2D && node->inputs[0]->type.dtype == DType::I8;
    });
  }
  if (!slow.empty()) {
    notify_of(context, slow,
              "the target's int8 convolution takes about ten times as long as its float one: quantize to uint8, which "
              "has a fast kernel");
  }
  return false;
}

}  // namespace circlet
