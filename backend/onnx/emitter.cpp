#include "backend/onnx/emitter.h"

#include <cmath>

#include "ir/analysis/constants.h"
#include "ir/analysis/ranges.h"
#include "ir/ops/pinned.h"
#include "ir/ops/quantization_rules.h"
#include "support/text.h"

namespace circlet::onnx_writer {
namespace {

bool holds_codes(const Type& type) { return type.quantization && is_integer(type.dtype); }

bool has_same_codes(const Type& a, const Type& b) { return a.dtype == b.dtype && same_quantization(a, b); }

/// The signed codes of 8 or 16 bits, raised by half their range.
Tensor without_sign(const Tensor& codes, DType dtype) {
  Tensor result = Tensor::copy_of(dtype, codes.extents(), codes.bytes());
  const std::span<std::byte> bytes = result.bytes();
  for (size_t last = byte_width(dtype) - 1; last < bytes.size(); last += byte_width(dtype))
    bytes[last] ^= std::byte{128};
  return result;
}

Tensor in_32_bits(const Tensor& codes) {
  require<Unsupported>(std::ranges::all_of(codes.to_ints(), [](int64_t code) { return std::in_range<int32_t>(code); }),
                       "DequantizeLinear takes at most 32 bits, and it has more: quantize for --target onnx");
  return codes.converted(DType::I32);
}

}  // namespace

DType real_dtype(const Type& type) { return holds_codes(type) ? DType::F32 : type.dtype; }

Document document_of(const Model& model, const OnnxOptions& options) {
  for (const Signature& signature : model.signatures) {
    require<Unsupported>(signature.graph == 0, "signature {} has a graph of its own, and an ONNX file holds only one",
                         quote(signature.key));
  }
  Document document{{model.main().name.empty() ? "main" : model.main().name}};
  Emitter::Shared shared{model, options, document, circle_writer::EqualConstants(model)};
  Emitter(shared, document.graph).emit_main_graph();
  return document;
}

void Emitter::emit_main_graph() {
  const Graph& graph = shared_.model.main();
  for (const Value* input : graph.inputs()) {
    Wire* wire = shared_.document.add_wire(input->name);
    wire->is_port = true;
    graph_.inputs.push_back({wire, input->type.dtype, input->type.shape});
    forms_[input] = {{input->type, wire}};
  }
  emit_nodes(graph);
  for (const Output& output : graph.outputs()) in_context("output " + quote(output.name), [&] { add_output(output); });
}

void Emitter::add_output(const Output& output) {
  scope_ = output.name;
  const Type& type = output.value->type;
  Wire* wire = form_of(*output.value, type).stored;
  if (output.value->constant || (wire->is_port && wire->name != output.name)) wire = add("Identity", {wire});
  *wire = {output.name, true};
  graph_.outputs.push_back({wire, type.dtype, type.shape});
}

Wires Emitter::inline_graph(int64_t index, const Wires& arguments, GraphProto& into) {
  const Graph& graph = shared_.model.graphs.at(index);
  Emitter inner(shared_, into);
  inner.scope_ = scope_;
  for (size_t i = 0; i < arguments.size(); ++i) inner.define(*graph.inputs()[i], arguments[i]);
  inner.emit_nodes(graph);
  Wires results;
  // A subgraph must compute each of its outputs itself.
  for (const auto& [name, value] : graph.outputs())
    results.push_back(inner.add("Identity", {inner.real_values(*value, stored_type(value->type))}));
  return results;
}

void Emitter::emit_nodes(const Graph& graph) {
  for (const Node* node : graph.nodes()) in_context([&] { return describe(*node); }, [&] { emit_node(*node); });
}

void Emitter::emit_node(const Node& node) {
  require<Unsupported>(!node.outputs.empty(), "it has no result");
  node_ = &node;
  scope_ = node.output()->name;
  // Integers that differ only in their sign may well be the same in the file.
  const Type type = stored_type(node.output()->type);
  if (node.op == Op::Quantize && has_same_codes(stored_type(operand(0).type), type)) {
    forms_[node.output()] = {form_of(operand(0), type)};
    return;
  }
  Wires results = emit_operator(*this);
  results[0] = activated(results[0]);
  for (size_t i = 0; i < results.size(); ++i) define(*node.outputs[i], results[i]);
}

Wire* Emitter::activated(Wire* x) {
  const Activation activation = (*this)[attr::activation];
  if (activation == Activation::None) return x;
  require<Unsupported>(activation < Activation::Tanh, "its fused activation is not supported");
  const Interval bounds = info(op_of(activation)).sensitive_to;
  const Type& type = node_->output()->type;
  if (holds_codes(type)) {
    const double slack = scale_of(type) / 2;
    if (Interval{bounds.low - slack, bounds.high + slack}.holds(covered_by(type))) return x;
  }
  return clamped(rounded(x), bounds);
}

void Emitter::define(const Value& value, Wire* real) {
  const bool is_fresh = !graph_.nodes.empty() && std::ranges::count(graph_.nodes.back().outputs, real) > 0;
  if (!holds_codes(value.type)) {
    if (is_fresh && value.producer) real->name = value.name;
    forms_[&value] = {{value.type, real}};
    return;
  }
  const Type type = stored_type(value.type);
  forms_[&value] = {{type, convert("QuantizeLinear", real, type)}};
}

Emitter::Form& Emitter::form_of(const Value& value, const Type& type) {
  require<Unsupported>(value.is_modeled(), "tensor {} is stored in a form that only Circle has", quote(value.name));
  std::deque<Form>& forms = forms_[&value];
  const auto found = std::ranges::find_if(forms, [&](const Form& form) { return has_same_codes(form.type, type); });
  if (found != forms.end()) return *found;
  if (value.constant) return forms.emplace_back(Form{type, initializer(value, type.dtype)});
  return forms.emplace_back(Form{type, convert("QuantizeLinear", real_values(value, forms.at(0).type), type)});
}

Wire* Emitter::real_values(const Value& value, const Type& type) {
  Form& form = form_of(value, type);
  if (!holds_codes(type)) return form.stored;
  if (!form.real) {
    form.real = convert("DequantizeLinear", form.stored, type);
    form.real->name = value.constant ? value.name + "#real" : value.name;
  }
  return form.real;
}

Wire* Emitter::initializer(const Value& value, DType dtype) {
  const Constant& source = *value.constant;
  std::string key = fmt::format("{} {} {}", dtype, source.extents(), shared_.equal_constants.storage(value));
  // Consumers attach a scale to the tensor, so equal codes with another scale need a tensor of their own.
  if (const auto& parameters = value.type.quantization) {
    key += as_text(std::as_bytes(std::span(parameters->scales)));
    key += as_text(std::as_bytes(std::span(parameters->zero_points)));
  }
  Wire*& wire = shared_.initializers[key];
  if (wire) return wire;
  wire = shared_.document.add_wire(value.name);
  const auto convert = [source, dtype] {
    return dtype == DType::I32 ? in_32_bits(source.load()) : without_sign(source.load(), dtype);
  };
  shared_.document.initializers.push_back(
      {wire, dtype == source.dtype() ? source : Constant(dtype, source.extents(), convert)});
  return wire;
}

Wire* Emitter::convert(const std::string& conversion, Wire* x, const Type& type) {
  const Quantization& parameters = *type.quantization;
  const int64_t bits = bit_width(type.dtype);
  require<Unsupported>(!is_ggml(type.dtype) && bits <= (conversion == "QuantizeLinear" ? 16 : 32),
                       "{} does not take {}", conversion, type.dtype);
  if (bits == 4 || bits == 16 || parameters.block_size > 0) require_opset(21);
  Ints extents;
  AttributeProtos attributes;
  if (parameters.is_per_axis()) {
    extents = {std::ssize(parameters.scales)};
    attributes.push_back({"axis", parameters.axis});
  }
  if (parameters.block_size > 0) {
    extents = parameters.block_counts(type.shape.extents());
    attributes.push_back({"block_size", parameters.block_size});
  }
  Ints zero_points = parameters.zero_points;
  zero_points.resize(parameters.scales.size(), zero_points.at(0));
  const Tensor zeros = Tensor::of(extents, zero_points).converted(unpacked(type.dtype));
  return add(conversion,
             {x, constant(Tensor::of(extents, parameters.scales)),
              constant(Tensor::copy_of(type.dtype, extents, zeros.bytes()))},
             attributes);
}

Type Emitter::stored_type(const Type& type) const {
  if (!options().unsigned_activations || !type.quantization) return type;
  if (type.dtype == DType::I8) return with_other_sign(type);
  if (type.dtype != DType::I16) return type;
  Quantization raised = *type.quantization;
  for (int64_t& zero_point : raised.zero_points) zero_point -= INT16_MIN;
  return {DType::U16, type.shape, shared(std::move(raised))};
}

Wire* Emitter::input(size_t index) {
  if (!node_->input(index)) return nullptr;
  const Value& value = operand(index);
  const Op op = operator_of(*node_);
  const bool is_weight = role_of(op, index) == OperandRole::Weights || (op == Op::Dequantize && value.constant);
  if (is_weight) return signed_input(index);
  Type type = stored_type(value.type);
  if (value.constant && holds_codes(type) && type.dtype == DType::I64) type.dtype = DType::I32;
  return real_values(value, type);
}

Wire* Emitter::signed_input(size_t index) { return real_values(operand(index), operand(index).type); }

Wires Emitter::inputs(size_t first) {
  Wires wires;
  for (size_t i = first; i < node_->inputs.size(); ++i) wires.push_back(input(i));
  return wires;
}

Wire* Emitter::int64_input(size_t index) {
  const Value& value = operand(index);
  if (value.constant) return constant(value.constant->load().converted(DType::I64));
  return value.type.dtype == DType::I64 ? input(index) : cast(input(index), DType::I64);
}

Wire* Emitter::scalar_input(size_t index) {
  const Value& value = operand(index);
  if (!value.constant) return value.type.shape.empty() ? input(index) : add("Reshape", {input(index), ints({})});
  const Tensor element = value.constant->load().reshaped({});
  if (!holds_codes(value.type)) return constant(element);
  const auto steps = static_cast<double>(element.to_ints()[0] - zero_point_of(value.type));
  return constant(Tensor::filled(DType::F32, {}, steps * scale_of(value.type)));
}

Wire* Emitter::add(const std::string& type, const Wires& inputs, const AttributeProtos& attributes) {
  return add_many(type, inputs, 1, attributes)[0];
}

Wires Emitter::add_many(const std::string& type, const Wires& inputs, size_t outputs,
                        const AttributeProtos& attributes) {
  NodeProto node{type, inputs, Wires(outputs), attributes};
  while (!node.inputs.empty() && !node.inputs.back()) node.inputs.pop_back();
  std::ranges::generate(node.outputs, [&] { return add_wire(type); });
  return graph_.nodes.emplace_back(std::move(node)).outputs;
}

Wire* Emitter::constant(const Tensor& tensor) {
  Wire*& wire =
      shared_.initializers[fmt::format("{} {}={}", tensor.dtype(), tensor.extents(), as_text(tensor.bytes()))];
  if (!wire) shared_.document.initializers.push_back({wire = add_wire(to_string(tensor.dtype())), tensor});
  return wire;
}

Wire* Emitter::number(double value) { return constant(Tensor::filled(real_dtype(node_->output()->type), {}, value)); }

Wire* Emitter::clamped(Wire* x, const Interval& bounds) {
  const bool is_bounded = std::isfinite(bounds.high);
  if (!is_bounded && bounds.low == 0 && is_float(real_dtype(node_->output()->type))) return add("Relu", {x});
  return add("Clip", {x, number(bounds.low), is_bounded ? number(bounds.high) : nullptr});
}

Wire* Emitter::rounded(Wire* x) {
  const Type type = stored_type(node_->output()->type);
  return holds_codes(type) ? convert("DequantizeLinear", convert("QuantizeLinear", x, type), type) : x;
}

}  // namespace circlet::onnx_writer
