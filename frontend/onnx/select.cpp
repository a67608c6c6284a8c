#include "frontend/onnx/select.h"

#include <algorithm>

#include "frontend/onnx/schedule.h"
#include "frontend/selection.h"

namespace circlet::from_onnx {
namespace {

void specialize_inputs(std::vector<Port>& ports, ShapeSpecializer& specializer) {
  std::vector<ShapeSpecializer::Input> inputs;
  inputs.reserve(ports.size());
  for (const Port& port : ports) inputs.push_back({port.name, port.shape});
  inputs = specializer.fixed(std::move(inputs));
  for (size_t i = 0; i < ports.size(); ++i) ports[i].shape = inputs[i].shape;
}

std::vector<std::string> tensor_names(const SourceGraph& graph) {
  std::set<std::string> names;
  for (const Port& input : graph.inputs) names.insert(input.name);
  for (const SourceTensor& initializer : graph.initializers) names.insert(initializer.name);
  for (const SourceNode& node : graph.nodes) names.insert(node.outputs.begin(), node.outputs.end());
  names.erase("");
  return {names.begin(), names.end()};
}

/// What the file declares of a tensor, which may be just its name.
Port declared_port(const SourceGraph& graph, const std::string& name) {
  for (const std::vector<Port>* ports : {&graph.inputs, &graph.outputs, &graph.value_info}) {
    if (const auto found = std::ranges::find(*ports, name, &Port::name); found != ports->end()) return *found;
  }
  return {name};
}

/// The type of a tensor follows from what computes it. If that is unsupported, the declared type is used.
Port port_for(const std::string& name, SourceModel& model, const ImportOptions& options,
              const TypeOfOutput& type_of_output) {
  SourceGraph& graph = model.graph;
  Port port = declared_port(graph, name);
  const std::vector<Port> outputs = std::exchange(graph.outputs, {port});
  try {
    const Type type = type_of_output(model);
    port = {name, true, number_of(type.dtype), type.shape};
  } catch (const Unsupported&) {
    if (port.element_type == 0) {
      options.notify(fmt::format("the file does not tell the type of {}, so it is taken as float32", quote(name)));
      port.element_type = number_of(DType::F32);
    }
  }
  graph.outputs = outputs;
  return port;
}

void replace_inputs(SourceModel& model, const ImportOptions& options, const TypeOfOutput& type_of_output) {
  SourceGraph& graph = model.graph;
  std::vector<Port> inputs;
  for (const std::string& name : options.inputs) inputs.push_back(port_for(name, model, options, type_of_output));
  const auto is_given = [&](const std::string& name) { return std::ranges::count(options.inputs, name) > 0; };
  for (SourceNode& node : graph.nodes) std::ranges::replace_if(node.outputs, is_given, "");
  std::erase_if(graph.initializers, [&](const SourceTensor& initializer) { return is_given(initializer.name); });
  const Schedule part = schedule(graph);
  for (const Port& input : graph.inputs) {
    if (!is_given(input.name) && part.needed.contains(input.name)) {
      report_extra_input(options, inputs.emplace_back(input).name);
    }
  }
  graph.inputs = std::move(inputs);
}

}  // namespace

void select_part(SourceModel& model, const ImportOptions& options, const TypeOfOutput& type_of_output) {
  SourceGraph& graph = model.graph;
  // An input that has an initializer is a constant.
  std::set<std::string_view> initialized;
  for (const SourceTensor& initializer : graph.initializers) initialized.insert(initializer.name);
  std::erase_if(graph.inputs, [&](const Port& input) { return initialized.contains(input.name); });

  ShapeSpecializer specializer(options);
  specialize_inputs(graph.inputs, specializer);
  if (options.cuts()) {
    const std::vector<std::string> known = tensor_names(graph);
    require_names("--inputs", "tensor", options.inputs, known);
    require_names("--outputs", "tensor", options.outputs, known);
  }
  if (!options.outputs.empty()) {
    graph.value_info = concatenated(std::move(graph.value_info), std::exchange(graph.outputs, {}));
    for (const std::string& name : options.outputs) graph.outputs.push_back(declared_port(graph, name));
  }
  if (!options.inputs.empty()) {
    replace_inputs(model, options, type_of_output);
    specialize_inputs(graph.inputs, specializer);
  }
  specializer.require_all_found();
}

}  // namespace circlet::from_onnx
