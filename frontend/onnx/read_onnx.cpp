#include "frontend/encoder_decoder.h"
#include "frontend/fixed_inputs.h"
#include "frontend/onnx/builders/sequences.h"
#include "frontend/onnx/floats.h"
#include "frontend/onnx/lowering.h"
#include "frontend/onnx/scope.h"
#include "frontend/onnx/select.h"
#include "frontend/read.h"
#include "interpreter/evaluate.h"
#include "ir/metadata/preprocessing.h"
#include "ir/verify.h"

namespace circlet {
namespace from_onnx {
namespace {

Expr add_input(Import& import, const Port& port) {
  require<Unsupported>(port.is_tensor, "only tensors are supported");
  require<Unsupported>(port.shape.has_value(), "its rank is not given: name its shape with --input_shapes");
  const Type type{import.floats.port_type(dtype_numbered(port.element_type)), *port.shape};
  import.builder.set_scope(port.name, {port.name});
  return import.floats.computed(import.builder(import.graph.add_input(port.name, type)));
}

std::vector<Expr> add_inputs(Import& import) {
  const std::vector<Port>& ports = import.source.graph.inputs;
  std::vector<std::string> names(ports.size());
  std::ranges::transform(ports, names.begin(), &Port::name);
  const FixedInputs fixed(import.options, names);
  std::vector<Expr> inputs(ports.size());
  // The fixed ones come last, since they may read their dimensions from the others.
  for (const bool is_fixed : {false, true}) {
    for (size_t i = 0; i < ports.size(); ++i) {
      if (fixed.has(names[i]) != is_fixed) continue;
      inputs[i] = in_context("input " + quote(names[i]), [&] {
        if (!is_fixed) return add_input(import, ports[i]);
        const Type type{dtype_numbered(ports[i].element_type), ports[i].shape.value_or(Shape())};
        return import.floats.computed(fixed.value(import.builder, names[i], type));
      });
    }
  }
  return inputs;
}

void add_output(Import& import, const Port& port, Expr value) {
  require<Unsupported>(!import.sequences.contains(value.value()), "only tensors are supported");
  // A declared shape is often stale, and runtimes ignore it.
  const DType declared = port.element_type == 0 ? value.dtype() : dtype_numbered(port.element_type);
  require(declared == value.dtype() || (is_float(declared) && is_float(value.dtype())),
          "it is declared as {}, but computed as {}", declared, value.dtype());
  import.builder.set_scope(port.name, {port.name});
  const Expr result = cast(value, import.floats.port_type(declared));
  if (result.value() != value.value() && value.value()->name == port.name) {
    import.graph.rename(value.value(), result.value()->name);
    import.graph.rename(result.value(), port.name);
  }
  import.graph.add_output(port.name, result.value());
}

Model model_of(const SourceModel& source, const ImportOptions& options) {
  const std::vector<Port>& ports = source.graph.outputs;
  require(!ports.empty(), "its graph has no outputs");
  Graph graph;
  graph.name = source.graph.name;
  Builder builder(graph, evaluate);
  Import import{source, options, graph, builder};
  Scope scope(import, source.graph);
  require_lowerings(source, scope.schedule(), options);
  const std::vector<Expr> outputs = scope.lower(add_inputs(import));
  for (size_t i = 0; i < ports.size(); ++i) {
    in_context("output " + quote(ports[i].name), [&] { add_output(import, ports[i], outputs[i]); });
  }
  for (const auto& [name, count] : import.detection_counts) {
    require<Unsupported>(!count->producer || !count->producer->erased,
                         "--max_detections: {} would be computed inside a branch or a loop", quote(name));
    graph.add_output(name, count);
  }
  import.floats.notify(options);
  graph.eliminate_dead_code();
  require_sequences_resolved(import);
  if (import.floats.computes_in_halves()) {
    restore_gelu_constants(graph);
    std::ranges::for_each(import.subgraphs, restore_gelu_constants);
  }
  graph.release_unused_constants();
  import.subgraphs.insert(import.subgraphs.begin(), std::move(graph));
  Model model{std::move(import.subgraphs)};
  model.had_half_weights = import.floats.computes_in_halves();
  return model;
}

Model import_file(const ModelSource& file, const ImportOptions& options) {
  SourceModel source = parse_model_file(file);
  if (source.opset > newest_opset) {
    options.notify(fmt::format("opset {} is newer than {}, the last one known: its operators are read as in that one",
                               source.opset, newest_opset));
  }
  select_part(source, options, [&](const SourceModel& part) {
    return model_of(part, {.max_detections = options.max_detections, .keep_ops = options.keep_ops})
        .main()
        .outputs()[0]
        .value->type;
  });
  Model model = model_of(source, options);
  for (const auto& [key, value] : source.metadata) {
    if (describes_ports(key) && !options.cuts() && options.fix_input.empty()) model.metadata.push_back({key, value});
  }
  verify(model);
  return model;
}

}  // namespace
}  // namespace from_onnx

Model read_onnx(const ModelSource& source, const ImportOptions& options) {
  if (!options.encoder.empty()) return read_encoder_and_decoder(source, options);
  return in_context(source.name, [&] { return from_onnx::import_file(source, options); });
}

std::string name_of_tensor_proto(const std::string& path) {
  return in_context(path, [&] { return from_onnx::parse_tensor_file(path).name; });
}

Tensor read_tensor_proto(const std::string& path) {
  return in_context(path, [&] { return from_onnx::parse_tensor_file(path).read().load(); });
}

}  // namespace circlet
