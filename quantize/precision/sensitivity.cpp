#include "quantize/precision/sensitivity.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "compare/quantized/output_meter.h"
#include "interpreter/fast/kernels.h"
#include "interpreter/interpreter.h"
#include "ir/analysis/cost.h"
#include "quantize/kernels.h"

namespace circlet::quantizer {
namespace {

Tensor fake_quantized(const Tensor& real, const Type& type) {
  const Tensor codes(type.dtype, real.extents());
  Tensor result(DType::F32, real.extents());
  const auto zero = static_cast<int32_t>(zero_point_of(type));
  fast::simd().quantize(real.as<float>().data(), scale_of(type), zero, fast::codes_of(codes), real.size());
  fast::simd().dequantize(fast::codes_of(codes), scale_of(type), zero, result.as<float>().data(), real.size());
  return result;
}

size_t affordable_samples(const Graph& graph, size_t parts, const Recipe::Precision& recipe) {
  double work = 1;
  for (const Node* node : graph.nodes()) {
    work += nominal_multiply_adds(*node);
    for (const Value* result : node->outputs)
      work += recipe.work_of_an_element * static_cast<double>(nominal_bytes({DType::U8, result->type.shape}));
  }
  return static_cast<size_t>(std::max(recipe.affordable_work / (work * static_cast<double>(parts)), 1.0));
}

/// The outputs with that rounding. What it does not reach is taken from the `exact` results, by the id of a node.
Tensors run_with(const Rounding& rounding, const Graph& graph, Interpreter& interpreter, const Tensors& inputs,
                 const std::vector<Tensors>& exact, const std::function<Type(const Value&)>& type_of) {
  std::vector<bool> is_changed(graph.node_count()), is_rounded(graph.value_count());
  std::set<std::pair<size_t, size_t>> rounded_operands;
  for (const auto& [node, operand] : rounding.operands) {
    is_changed[node->id] = true;
    rounded_operands.emplace(node->id, operand);
  }
  for (const Value* value : rounding.results) is_changed[value->producer->id] = is_rounded[value->id] = true;
  std::vector<const RoundedLayer*> layers(graph.node_count());
  for (const RoundedLayer& layer : rounding.layers) is_changed[layer.node->id] = true, layers[layer.node->id] = &layer;

  const auto round = [&](const Value* value, Tensor& tensor) {
    if (tensor && tensor.dtype() == DType::F32) tensor = fake_quantized(tensor, type_of(*value));
  };
  Tensor of_layer;
  const auto before = [&](const Node& node, Tensors& operands) {
    for (size_t i = 0; i < operands.size(); ++i) {
      if (rounded_operands.contains({node.id, i})) round(node.inputs[i], operands[i]);
    }
    if (layers[node.id]) of_layer = layers[node.id]->run(operands[input_operand(node.op)]);
  };
  const auto after = [&](const Node& node, Tensors& results) {
    if (layers[node.id]) results[0] = of_layer;
    for (size_t i = 0; i < results.size(); ++i) {
      if (is_rounded[node.outputs[i]->id]) round(node.outputs[i], results[i]);
    }
  };
  const auto recall = [&](const Node& node) {
    const auto has_changed = [&](const Value* x) { return x && x->producer && is_changed[x->producer->id]; };
    is_changed[node.id] = is_changed[node.id] || std::ranges::any_of(node.inputs, has_changed);
    return is_changed[node.id] ? nullptr : &exact[node.id];
  };
  return interpreter.run(inputs, after, before, recall);
}

}  // namespace

Rounding Rounding::in(const Part& part) {
  const std::set<const Node*> inside(part.begin(), part.end());
  Rounding rounding{part};
  for (const Node* node : part) {
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      const Value* x = node->inputs[i];
      const bool is_parameter =
          role_of(node->op, i) != OperandRole::Data || (i > 0 && has(node->op, Trait::Normalizes));
      if (x && x->type.dtype == DType::F32 && !is_parameter && !inside.contains(x->producer))
        rounding.operands.push_back({node, i});
    }
    if ((!selects(node->op) || joins_operands(*node)) && node->op != Op::Cast)
      rounding.results.insert(rounding.results.end(), node->outputs.begin(), node->outputs.end());
  }
  return rounding;
}

std::vector<double> noises_of(const std::vector<Rounding>& roundings, const Model& model, const Ranges& ranges,
                              DType dtype, const std::vector<DataSet>& samples, const Recipe& recipe,
                              const Host& host) {
  const Graph& graph = model.main();
  Interpreter interpreter(model, {.threads = all_cores()});
  const size_t count = std::min(affordable_samples(graph, roundings.size(), recipe.precision), samples.size());
  const OutputParts output_parts(graph);
  std::vector meters(roundings.size(), OutputMeter(output_parts));
  std::vector<double> noises(roundings.size());
  constexpr double all_is_lost = 100;
  const auto type_of = [&](const Value& value) { return ranges.type_of(value, dtype); };
  Progress progress(host, "choosing precisions", count * roundings.size());
  for (size_t sample = 0; sample < count; ++sample) {
    const Tensors& inputs = samples[sample * samples.size() / count].inputs;
    std::vector<Tensors> exact(graph.node_count());
    const OutputParts::Expected expected = output_parts.expected(inputs, [&](const Interpreter::Observer& see) {
      return interpreter.run(inputs, [&](const Node& node, Tensors& results) { see(node, exact[node.id] = results); });
    });
    for (size_t part = 0; part < roundings.size(); ++part, progress.advance()) {
      const auto run = [&] { return run_with(roundings[part], graph, interpreter, inputs, exact, type_of); };
      // Rounding may change a shape or spoil an index, which counts as the loss of all.
      if (try_input([&] { meters[part].add(expected, run()); })) noises[part] = all_is_lost;
    }
  }
  for (size_t part = 0; part < roundings.size(); ++part) {
    for (const OutputError& error : meters[part].errors())
      noises[part] += std::min(std::pow(10, -error.ratio.decibels() / 10), all_is_lost);
  }
  return noises;
}

}  // namespace circlet::quantizer
