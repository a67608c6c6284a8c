#include "quantize/precision/rounded_layers.h"

#include "interpreter/interpreter.h"
#include "interpreter/quantization.h"
#include "ir/build/builder.h"
#include "quantize/weights/layers.h"

namespace circlet::quantizer {

Tensor RoundedLayer::run(const Tensor& input) const {
  Model model;
  Graph& graph = model.graphs.emplace_back();
  Builder builder(graph, nullptr);
  std::vector<Expr> operands;
  for (size_t i = 0; const auto& [type, codes, name] : plan.operands) {
    operands.push_back(codes ? builder.constant(dequantize(codes->load(), *type.quantization, DType::F32))
                       : i == input_operand(node->op) ? builder(graph.add_input("x", input.type()))
                                                      : builder.constant(*node->inputs[i]->constant));
    ++i;
  }
  graph.add_output("y", builder.add(node->op, operands, node->attributes).value());
  return Interpreter(model, {.is_thrifty = true}).run({input})[0];
}

std::vector<RoundedLayer> rounded_layers(const std::vector<const Node*>& layers, const Statistics& moments,
                                         const Ranges& ranges, const Precisions& precisions, const Target& target,
                                         const Recipe& recipe) {
  std::vector<RoundedLayer> rounded;
  for (const Node* layer : layers) {
    const Value& input = *layer->inputs[input_operand(layer->op)];
    const auto is_known = [&](const Value* x) { return !x || (x == &input) != x->constant.has_value(); };
    if (moments.moments_of(*layer) && layer->inputs[weights_operand(layer->op)]->has_one_use() &&
        std::ranges::all_of(layer->inputs, is_known))
      rounded.push_back({layer, OperatorPlan(*layer)});
  }
  fast::ThreadPool(all_cores()).for_each(rounded.size(), [&](size_t i) {
    const Node& layer = *rounded[i].node;
    const DType dtype = kernel_type(layer, precisions, target).value();
    const size_t input = input_operand(layer.op);
    rounded[i].plan.operands[input].type = ranges.type_of(*layer.inputs[input], dtype);
    in_context(describe(layer), [&] {
      plan_weights_and_biases({{&layer, &rounded[i].plan}}, layer_format(target, layer, dtype).value(),
                              moments.moments_of(layer), recipe);
    });
  });
  return rounded;
}

}  // namespace circlet::quantizer
