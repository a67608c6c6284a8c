#include <algorithm>
#include <ranges>

#include "frontend/circle/reader.h"
#include "frontend/fixed_inputs.h"
#include "frontend/selection.h"
#include "interpreter/evaluate.h"
#include "ir/build/fold.h"
#include "ir/verify.h"

namespace circlet::circle_reader {
namespace {

using Values = std::vector<const Value*>;

/// Copies a graph onto new inputs, which may stand for any of its values.
class Replay {
 public:
  explicit Replay(const Graph& source) : copies_(source.value_count()) { graph_.name = source.name; }

  void add_input(const Value* original, const Shape& shape) {
    Value input{.name = original->name, .type = original->type.with(shape), .passthrough = original->passthrough};
    graph_.set_inputs(concatenated(graph_.inputs(), {copies_[original->id] = graph_.add_value(std::move(input))}));
  }

  void add_node(const Node& original) {
    Node node = original;
    for (const Value*& input : node.inputs) input = input ? copy_of(input) : nullptr;
    if (node.op == Op::Reshape && node.inputs[1]->constant) node.attributes = {};  // They held the dynamic shape.
    const std::vector<Type> types = result_types(node);
    const bool follows_shapes = std::ranges::any_of(original.inputs, [](auto* x) { return x && !x->constant; });
    const auto folded =
        follows_shapes && !node.is_quantized() ? fold(node.view(), types, evaluate, graph_.fold_budget) : std::nullopt;
    std::vector<Value> results;
    for (size_t i = 0; i < types.size(); ++i) {
      results.push_back({.name = node.outputs[i]->name, .type = types[i], .passthrough = node.outputs[i]->passthrough});
      if (folded) results[i].constant = (*folded)[i];
    }
    const Node* added = folded ? nullptr : graph_.add_node(std::move(node), results);
    for (size_t i = 0; i < results.size(); ++i) {
      const Value*& copy = copies_[original.outputs[i]->id];
      if (!copy) copy = added ? added->outputs[i] : graph_.add_value(results[i]);
    }
  }

  Graph finish(const std::vector<Output>& outputs) {
    for (const Output& output : outputs) graph_.add_output(output.name, copy_of(output.value));
    return std::move(graph_);
  }

 private:
  const Value* copy_of(const Value* original) {
    const Value*& copy = copies_[original->id];
    return copy ? copy : copy = graph_.add_value(*original);
  }

  /// The declared types, with the dynamic dimensions inferred from the new operands.
  static std::vector<Type> result_types(const Node& node) {
    std::vector<Type> types;
    for (const Value* output : node.outputs) types.push_back(output->type);
    if (!info(node.op).infer && node.op != Op::Quantize) return types;
    const std::vector<Type> inferred =
        node.op == Op::Quantize ? std::vector{node.inputs[0]->type} : infer_types(node.view());
    for (size_t i = 0; i < types.size(); ++i) {
      Shape& shape = types[i].shape;
      require(may_equal(shape, inferred[i].shape), "its result is {}, but is declared as {}", inferred[i].shape, shape);
      std::ranges::transform(shape, inferred[i].shape, shape.begin(),
                             [](const Dim& old, const Dim& now) { return old.is_static() ? old : now; });
    }
    return types;
  }

  Graph graph_;
  Values copies_;
};

Graph with_dims(const Graph& graph, ShapeSpecializer& specializer) {
  std::vector<ShapeSpecializer::Input> inputs;
  for (const Value* input : graph.inputs()) inputs.push_back({input->name, input->type.shape});
  inputs = specializer.fixed(std::move(inputs));
  Replay replay(graph);
  for (size_t i = 0; i < inputs.size(); ++i) replay.add_input(graph.inputs()[i], inputs[i].shape.value_or(Shape()));
  for (const Node* node : graph.nodes()) in_context([&] { return describe(*node); }, [&] { replay.add_node(*node); });
  return replay.finish(graph.outputs());
}

void fix_inputs(Graph& graph, const ImportOptions& options) {
  const Values all = graph.inputs();
  std::vector<std::string> names(all.size());
  std::ranges::transform(all, names.begin(), &Value::name);
  const FixedInputs fixed(options, names);
  Values left = all;
  std::erase_if(left, [&](const Value* input) { return fixed.has(input->name); });
  graph.set_inputs(left);
  Builder builder(graph, evaluate);
  for (const Value* input : all) {
    if (!fixed.has(input->name)) continue;
    graph.replace(input, in_context("input " + quote(input->name), [&] {
                           return fixed.value(builder, input->name, input->type);
                         }).value());
  }
}

/// The inputs and results that have these names.
Values tensors_named(const Graph& graph, std::string_view flag, const std::vector<std::string>& names) {
  Values all = graph.inputs(), found;
  for (const Node* node : graph.nodes()) all = concatenated(std::move(all), node->outputs);
  std::vector<std::string> known(all.size());
  std::ranges::transform(all, known.begin(), &Value::name);
  require_names(flag, "tensor", names, known);
  for (const std::string& name : names) found.push_back(*std::ranges::find(all, name, &Value::name));
  return found;
}

Graph extract_part(const Graph& graph, const ImportOptions& options) {
  Values inputs = options.inputs.empty() ? graph.inputs() : tensors_named(graph, "--inputs", options.inputs);
  std::vector<Output> outputs = options.outputs.empty() ? graph.outputs() : std::vector<Output>();
  for (const Value* value : tensors_named(graph, "--outputs", options.outputs)) outputs.push_back({value->name, value});

  std::vector<bool> is_given(graph.value_count()), is_needed(graph.value_count());
  for (const Value* input : inputs) is_given[input->id] = true;
  const auto need = [&](const Value* value) {
    if (value && !is_given[value->id]) is_needed[value->id] = true;
  };
  const auto needed = [&](const Value* value) -> bool { return is_needed[value->id]; };
  for (const Output& output : outputs) need(output.value);
  const std::vector<const Node*> nodes = graph.nodes();
  for (const Node* node : std::views::reverse(nodes)) {
    if (std::ranges::any_of(node->outputs, needed)) std::ranges::for_each(node->inputs, need);
  }
  for (const Value* input : graph.inputs()) {
    if (needed(input)) report_extra_input(options, inputs.emplace_back(input)->name);
  }

  Replay replay(graph);
  for (const Value* input : inputs) replay.add_input(input, input->type.shape);
  for (const Node* node : nodes) {
    if (std::ranges::any_of(node->outputs, needed)) replay.add_node(*node);
  }
  return replay.finish(outputs);
}

}  // namespace

void select_part(Model& model, const ImportOptions& options) {
  require<UsageError>(!options.max_detections && !options.random_inputs,
                      "--max_detections and --random_inputs are for ONNX models");
  if (!options.fixes_shapes() && !options.cuts() && options.fix_input.empty()) return;
  Graph& graph = model.main();
  ShapeSpecializer specializer(options);
  if (options.fixes_shapes()) graph = with_dims(graph, specializer);
  if (options.cuts()) {
    graph = extract_part(graph, options);
    if (options.fixes_shapes()) graph = with_dims(graph, specializer);
  }
  fix_inputs(graph, options);
  if (options.cuts() || !options.fix_input.empty()) {
    std::erase_if(model.signatures, [](const Signature& signature) { return signature.graph == 0; });
  }
  specializer.require_all_found();
  if (options.fixes_shapes()) graph.eliminate_dead_code();
  verify(model);
}

}  // namespace circlet::circle_reader
