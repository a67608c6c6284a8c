#include "target/legality.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "ir/metadata/dim_names.h"
#include "ir/ops/window.h"
#include "support/text.h"
#include "target/deferred_shapes.h"
#include "target/limits.h"
#include "target/one_imports.h"

namespace circlet {
namespace {

bool is_port(const Value& value) { return value.output_count > 0 || (!value.producer && !value.constant); }

bool is_port_in_any_shape(const Value& value) {
  const auto leaves = [](const Use& use) { return use.node->op == Op::Reshape && is_port(*use.node->output()); };
  const bool enters = value.producer && value.producer->op == Op::Reshape && is_port(*value.producer->inputs[0]);
  return is_port(value) || enters || std::ranges::any_of(value.uses, leaves);
}

std::vector<const Value*> tensors_of(const Node& node) {
  std::vector<const Value*> tensors = concatenated(node.inputs, node.outputs);
  std::erase(tensors, nullptr);
  return tensors;
}

std::string type_phrase(const Type& type) {
  return fmt::format("{}{}", type.quantization ? "quantized " : "", type.dtype);
}

const Value* of_wrong_type(TypeSet port_types, const Support& row, const Node& node) {
  const bool converts = node.op == Op::Cast || node.op == Op::Reshape;
  std::vector<const Value*> checked;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] && is_data_operand(node.op, i)) checked.push_back(node.inputs[i]);
  }
  if (converts || node.op == Op::Quantize) checked.push_back(node.output());
  const auto wrong = std::ranges::find_if(checked, [&](const Value* value) {
    if (granularity_of(value->type) == Granularity::Block && !is_ggml(value->type.dtype)) return true;
    return !row.types.has(value->type) && !(converts && port_types.has(value->type) && is_port_in_any_shape(*value));
  });
  return wrong == checked.end() ? nullptr : *wrong;
}

const Value* of_wrong_rank(const Target& target, const Support& row, const Node& node) {
  if (!node.inputs.empty() && node.inputs[0]->type.shape.rank() < row.min_rank) {
    return node.inputs[0];
  }
  const int64_t max_rank = std::min(target.max_rank, row.max_rank);
  for (const Value* value : tensors_of(node)) {
    if (value->type.shape.rank() > max_rank && !(node.op == Op::Reshape && is_port(*value))) return value;
  }
  return nullptr;
}

/// Such as "quantized i8 with weights of quantized i8 by channel, giving quantized i16".
std::string signature_phrase(const Node& node) {
  std::vector<std::string> operands;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!node.inputs[i] || !is_data_operand(node.op, i)) continue;
    const Type& type = node.inputs[i]->type;
    operands.push_back(type_phrase(type) +
                       std::array{"", " by channel", " in blocks"}[static_cast<size_t>(granularity_of(type))]);
  }
  return fmt::format("{}, giving {}", fmt::join(operands, " and "), type_phrase(node.output()->type));
}

std::optional<std::string> wrong_types(TypeSet port_types, const Support& row, const Node& node) {
  if (node.is_quantized() && !row.signatures.empty()) {
    const bool matches =
        std::ranges::any_of(row.signatures, [&](const TypeSignature& each) { return each.matches(node); });
    return matches ? std::nullopt : std::optional(signature_phrase(node));
  }
  const Value* value = of_wrong_type(port_types, row, node);
  return value ? std::optional(type_phrase(value->type)) : std::nullopt;
}

std::optional<Violation> dimension_violation(const Target& target, const Node& node) {
  using enum Op;
  if (!target.limits_dimensions()) return std::nullopt;
  const bool only_copies = std::ranges::count(std::array{Reshape, Slice, StridedSlice, Concatenation}, node.op) > 0;
  for (const Value* value : tensors_of(node)) {
    if (only_copies && is_port(*value)) continue;
    for (const Dim& dim : value->type.shape) {
      if (target.is_too_long(dim)) return Violation{Violation::Kind::Dimension, fmt::format("a dimension of {}", dim)};
    }
  }
  return std::nullopt;
}

std::optional<Violation> table_violation(const Target& target, const Node& node) {
  using Kind = Violation::Kind;
  const Support* row = target.row(node.op);
  if (!row) return Violation{Kind::Operator, "this operator"};
  if (const auto types = wrong_types(target.port_types, *row, node)) return Violation{Kind::Type, "it on " + *types};
  if (const Value* value = of_wrong_rank(target, *row, node)) {
    return Violation{Kind::Rank, fmt::format("it at rank {}", value->type.shape.rank())};
  }
  if (!target.takes_grouped_convolutions && is_grouped_convolution(node.view()))
    return Violation{Kind::Form, "it in groups"};
  for (const Constraint* constraint : target.constraints) {
    if (constraint->forbids(node)) return Violation{Kind::Form, std::string(constraint->what)};
  }
  return std::nullopt;
}

std::optional<Violation> opaque_violation(const Target& target, const Node& node) {
  using Kind = Violation::Kind;
  const bool is_for_one = target.format == Format::Circle;
  const bool is_named = std::ranges::any_of(
      target.opaque_names, [&](const std::string& name) { return equal_in_any_case(name, op_name(node)); });
  if (!is_named && (!target.takes_opaque || (is_for_one && !is_imported_by_one(node))))
    return Violation{Kind::Operator, "this operator"};
  for (const Constraint* constraint : target.constraints) {
    if (!constraint->ops.empty() && constraint->forbids(node))
      return Violation{Kind::Form, std::string(constraint->what)};
  }
  for (const Value* value : tensors_of(node)) {
    const int64_t rank = value->type.shape.rank();
    if (is_for_one && !is_imported_by_one(value->type.dtype)) {
      return Violation{Kind::Type, fmt::format("it on {}", type_phrase(value->type))};
    }
    if (rank > target.max_rank) return Violation{Kind::Rank, fmt::format("it at rank {}", rank)};
  }
  return std::nullopt;
}

/// The flags that would make the inputs static, with 1 for each dimension.
std::string flags_that_fix(const std::vector<const Value*>& inputs) {
  const auto is_a_dimension = [&](const std::string& name) {
    return std::ranges::any_of(
        inputs, [&](const Value* input) { return std::ranges::count(input->type.shape, Dim::symbol(name)) > 0; });
  };
  std::vector<std::string> dims, shapes;
  for (const Value* input : inputs) {
    const Shape& shape = input->type.shape;
    Ints example;
    for (const Dim& dim : shape) {
      example.push_back(dim.is_static() ? dim.value() : 1);
      if (!is_named(dim)) continue;
      // A name such as "seq-len" is no formula, since no other dimension is called "seq".
      const std::vector<std::string> parts = symbols_of(as_formula(dim));
      for (const std::string& name : std::ranges::all_of(parts, is_a_dimension) ? parts : symbols_of(dim)) {
        if (std::ranges::count(dims, name + "=1") == 0) dims.push_back(name + "=1");
      }
    }
    const auto is_unnamed = [](const Dim& dim) { return !dim.is_static() && !is_named(dim); };
    if (std::ranges::any_of(shape, is_unnamed)) shapes.push_back(input->name + to_string(example));
  }
  const auto flag = [](const char* name, const std::vector<std::string>& items) {
    return items.empty() ? "" : fmt::format(" {} {}", name, shell_word(fmt::format("{}", fmt::join(items, ","))));
  };
  return flag("--dim", dims) + flag("--input_shapes", shapes);
}

/// A dynamic dimension makes nearly every node illegal, so only the inputs that it comes from are named.
std::vector<std::string> dynamic_inputs(const Target& target, const Graph& graph) {
  std::vector<const Value*> inputs = graph.inputs();
  std::erase_if(inputs, [](const Value* input) { return input->type.shape.is_static(); });
  if (!target.needs_static_shapes || inputs.empty()) return {};
  return {fmt::format("input {}{}: the target needs static shapes: put your sizes into{}", quote(inputs[0]->name),
                      inputs.size() == 1 ? "" : fmt::format(" and {} more", inputs.size() - 1),
                      flags_that_fix(inputs))};
}

std::vector<std::string> port_violations(const Target& target, const Graph& graph) {
  std::vector<std::string> lines;
  const auto add = [&](std::string_view side, const std::string& name, const std::string& what) {
    lines.push_back(fmt::format("{} {}: the target does not take {}", side, quote(name), what));
  };
  const auto check = [&](std::string_view side, const std::string& name, const Type& type) {
    const bool takes_type = is_known(type.dtype) ? target.port_types.has(type) : target.takes_opaque;
    if (takes_type && type.shape.rank() <= target.max_port_rank) return;
    add(side, name, takes_type ? fmt::format("rank {}", type.shape.rank()) : type_phrase(type));
  };
  for (const Value* input : graph.inputs()) {
    check("input", input->name, input->type);
    if (!target.takes_empty_inputs && is_empty_tensor(input)) add("input", input->name, "a dimension of 0");
  }
  for (const Output& output : graph.outputs()) check("output", output.name, output.value->type);
  return lines;
}

bool is_control_flow(const Use& use) { return use.node->op == Op::If || use.node->op == Op::While; }

bool has_clobbered_operand(const Target& target, const Node& node) {
  return std::ranges::any_of(iota(0, std::ssize(node.inputs)),
                             [&](size_t operand) { return is_clobbered(target, Use{&node, operand}); });
}

/// All that is wrong with a model, but for single nodes.
std::vector<std::string> model_violations(const Target& target, const Model& model) {
  std::vector<std::string> lines =
      concatenated(dynamic_inputs(target, model.main()), port_violations(target, model.main()));
  if (target.needs_output_shapes_first()) lines = concatenated(std::move(lines), DeferredShapes(model).violations());
  for (const Graph& graph : model.graphs) {
    for (const Output& output : graph.outputs()) {
      if (!is_clobbered(target, output)) continue;
      lines.push_back(fmt::format("output {}: the target does not take one that is read again", quote(output.name)));
    }
  }
  return lines;
}

/// `reason` is empty for a node that is fine.
std::vector<Objection> objections_to(const Model& model, const std::function<std::string(const Node&)>& reason) {
  std::vector<Objection> objections;
  for (const Graph& graph : model.graphs) {
    for (const Node* node : graph.nodes()) {
      if (std::string found = reason(*node); !found.empty()) objections.push_back({node, std::move(found)});
    }
  }
  return objections;
}

std::vector<Objection> illegal_nodes(const Target& target, const Model& model) {
  const bool has_dynamic_inputs = !dynamic_inputs(target, model.main()).empty();
  return objections_to(model, [&](const Node& node) -> std::string {
    std::optional<Violation> found = find_violation(target, node);
    if (!found && has_clobbered_operand(target, node)) found = {Violation::Kind::Form, "an operand that is read again"};
    if (!found) return "";
    // Only the node at which a shape becomes dynamic is a cause.
    const auto is_dynamic = [](const Value* x) { return x && x->producer && !x->type.shape.is_static(); };
    const bool is_consequence = found->kind == Violation::Kind::DynamicShape &&
                                (has_dynamic_inputs || std::ranges::any_of(node.inputs, is_dynamic));
    return is_consequence ? "" : "the target does not take " + found->what;
  });
}

QuantizedPart quantized_part(const Model& model) {
  const auto is_quantized = [](const Value* x) { return x && x->type.quantization; };
  const auto is_activation = [&](const Value* x) { return is_quantized(x) && !x->constant; };
  QuantizedPart part = QuantizedPart::Nothing;
  for (const Graph& graph : model.graphs) {
    for (const Node* node : graph.nodes()) {
      // The rows that are looked up in a table of weights are quantized too, and only dequantized.
      if (node->op != Op::Dequantize && std::ranges::any_of(node->inputs, is_activation))
        return QuantizedPart::Activations;
      if (node->is_quantized()) part = QuantizedPart::Weights;
    }
  }
  return part;
}

/// Kernels read only the first scale of any other operand.
bool has_scales_beside_weights(const Node& node) {
  return node.op != Op::Dequantize && node.is_pure() && !weights_spec(node.op) &&
         std::ranges::any_of(tensors_of(node),
                             [](const Value* x) { return granularity_of(x->type) != Granularity::Tensor; });
}

std::string why_not_on_npu(const Target& target, const Node& node) {
  if (!target.has_cpu) return "";
  if (const Value* value = of_cpu_type(target, node)) return "on " + type_phrase(value->type);
  if (std::ranges::count(target.cpu_operators, node.op) > 0) return "in any form";
  const std::vector<Excess> excesses = find_excesses(target, node);
  return excesses.empty() ? "" : excesses[0].text();
}

void require_none(const Target& target, const std::vector<std::string>& violations) {
  require<Unsupported>(violations.empty(), "it cannot be written for target {}:\n  {}", target.name,
                       fmt::join(violations, "\n  "));
}

}  // namespace

std::optional<Violation> find_violation(const Target& target, const Node& node) {
  // A flag may ask for a form of normalization that the target lacks: see find_unrunnable_norms.
  if (!has(node.op, Trait::Normalizes) || (has(node.op, Trait::Custom) && target.row(node.op))) {
    auto found = node.op == Op::Opaque ? opaque_violation(target, node) : table_violation(target, node);
    if (found) return found;
  }
  for (const Value* result : node.outputs) {
    if (target.needs_static_shapes && !result->type.shape.is_static()) {
      return Violation{Violation::Kind::DynamicShape, "a result whose shape is known only at run time"};
    }
  }
  if (auto found = dimension_violation(target, node)) return found;
  const std::vector<Excess> excesses = target.has_cpu ? std::vector<Excess>() : find_excesses(target, node);
  return excesses.empty() ? std::nullopt : std::optional(Violation{Violation::Kind::Limit, "it " + excesses[0].text()});
}

bool takes_types(const Target& target, const Node& node) {
  const Target* runtime = target.runtime_of(node.op);
  return target.row(node.op) && !wrong_types(target.port_types, *target.row(node.op), node) &&
         (!runtime || takes_types(*runtime, node));
}

std::optional<Violation> find_violation(const Tool& tool, const Node& node) {
  using Kind = Violation::Kind;
  for (const Constraint* constraint : tool.constraints) {
    if (constraint->forbids(node)) return Violation{Kind::Form, std::string(constraint->what)};
  }
  const auto row = tool.operators.find(node.op);
  if (row == tool.operators.end()) return std::nullopt;
  if (row->second.types == TypeSet()) return Violation{Kind::Operator, "this operator"};
  if (const auto types = wrong_types({}, row->second, node)) return Violation{Kind::Type, "it on " + *types};
  return std::nullopt;
}

std::vector<Objection> find_fallbacks(const Tool& tool, const Model& model) {
  if (quantized_part(model) < tool.reads) return {};
  return objections_to(model, [&](const Node& node) {
    const std::optional<Violation> found = find_violation(tool, node);
    return found ? fmt::format("{} does not take {}", tool.name, found->what) : "";
  });
}

std::string cpu_reason(const Target& target, const Node& node) {
  const std::string reason = why_not_on_npu(target, node);
  const auto found = target.cpu_runtime && !reason.empty() ? find_violation(*target.cpu_runtime, node) : std::nullopt;
  return found ? fmt::format("{}, where {} does not take {}", reason, target.cpu_runtime->name, found->what) : reason;
}

std::vector<Objection> find_cpu_operators(const Target& target, const Model& model) {
  return objections_to(model, [&](const Node& node) {
    const Value* real = node.op == Op::Quantize ? node.inputs[0] : node.op == Op::Dequantize ? node.output() : nullptr;
    const std::string reason = real && is_float(real->type.dtype) && is_port(*real) ? "" : cpu_reason(target, node);
    return reason.empty() ? "" : "the target leaves it to the CPU " + reason;
  });
}

std::vector<Objection> find_unrunnable_norms(const Target& target, const Model& model) {
  return objections_to(model, [&](const Node& node) -> std::string {
    const auto found = has(node.op, Trait::Normalizes) ? table_violation(target, node) : std::nullopt;
    if (!found) return "";
    return "the target has no kernel for " +
           (has(node.op, Trait::Custom) ? "this CUSTOM operator: lower it with circle2circle --target" : found->what);
  });
}

bool is_clobbered(const Target& target, const Output& output) {
  const Value& value = *output.value;
  return target.overwrites_read_outputs() && (value.producer || value.constant) && !value.uses.empty();
}

bool is_clobbered(const Target& target, const Use& use) {
  if (!target.overwrites_read_outputs() || !is_control_flow(use)) return false;
  const Value& value = *use.node->inputs[use.operand];
  return value.producer && !std::ranges::all_of(value.uses, is_control_flow);
}

std::vector<std::string> summarized(const std::vector<Objection>& objections, const NodeAdvice& advice) {
  std::map<std::pair<std::string, std::string>, std::vector<const Node*>> causes;
  for (const auto& [node, reason] : objections) causes[{reason, op_name(*node)}].push_back(node);
  std::vector<std::string> lines;
  for (const auto& [node, reason] : objections) {
    const std::vector<const Node*>& alike = causes[{reason, op_name(*node)}];
    if (alike[0] == node)
      lines.push_back(fmt::format("{}: {}{}", describe(alike), reason, advice ? advice(*node) : ""));
  }
  return lines;
}

std::vector<std::string> find_violations(const Target& target, const Model& model) {
  std::vector<std::string> lines = model_violations(target, model);
  for (const auto& [node, reason] : illegal_nodes(target, model))
    lines.push_back(fmt::format("{}: {}", describe(*node), reason));
  return lines;
}

std::vector<std::string> find_blockers(const Target& target, const Model& model) {
  const std::vector<Objection> customs = objections_to(model, [&](const Node& node) {
    return target.takes_opaque && node.is_opaque_custom() ? "the target has no kernel for this CUSTOM operator" : "";
  });
  std::vector<std::string> lines = find_violations(target, model);
  std::vector<Objection> fallbacks;
  for (const Tool& tool : target.tools) fallbacks = concatenated(std::move(fallbacks), find_fallbacks(tool, model));
  for (const std::vector<Objection>& objections :
       {fallbacks, find_cpu_operators(target, model), find_unrunnable_norms(target, model), customs}) {
    for (const auto& [node, reason] : objections) lines.push_back(fmt::format("{}: {}", describe(*node), reason));
  }
  return lines;
}

void require_static_inputs(const Target& target, const Model& model) {
  require_none(target, dynamic_inputs(target, model.main()));
}

void require_legal(const Target& target, const Model& model, const NodeAdvice& advice) {
  // Once the dimensions are static, legalization may well remove the other violations.
  require_static_inputs(target, model);
  require_none(target, concatenated(model_violations(target, model), summarized(illegal_nodes(target, model), advice)));
}

void require_quantized_kernels(const Target& runtime, const Model& model) {
  const std::vector<std::string> lines = summarized(objections_to(model, [&](const Node& node) -> std::string {
    if (!node.is_quantized()) return "";
    if (const std::optional<Violation> found = find_violation(runtime, node))
      return fmt::format("{} does not take {}", runtime.name, found->what);
    return has_scales_beside_weights(node) ? runtime.name + " does not take it with a scale for each channel" : "";
  }));
  require<Unsupported>(lines.empty(),
                       "a TFLite file with this quantization would not run: name the output *.circle, or use "
                       "--target {}\n  {}",
                       runtime.name, fmt::join(lines, "\n  "));
}

bool reads_half_weights(const Target& target) {
  const auto forbids = [](const auto& holder) {
    return std::ranges::count(holder.constraints, &constraint_named("no_float16_constants")) > 0;
  };
  return target.takes(Op::Dequantize, DType::F16) && !forbids(target) && std::ranges::none_of(target.tools, forbids);
}

}  // namespace circlet
