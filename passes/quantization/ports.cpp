#include "ir/build/ports.h"

#include "ir/build/quantized.h"
#include "passes/quantization/quantization.h"

namespace circlet {
namespace {

/// The widest integers that an input is quantized to, or those that an output is dequantized from. Null if none.
const Value* integers_beside(const Value& port, PortKind kind) {
  if (port.type.quantization) return &port;
  if (kind == PortKind::Output) {
    const Value* source = port.producer && port.producer->op == Op::Dequantize ? port.producer->inputs[0] : nullptr;
    return source && granularity_of(source->type) == Granularity::Tensor && source->type.quantization ? source
                                                                                                      : nullptr;
  }
  const Value* widest = nullptr;
  for (const Use& use : port.uses) {
    const Value* result = use.node->op == Op::Quantize ? use.node->output() : nullptr;
    if (result && granularity_of(result->type) == Granularity::Tensor &&
        (!widest || bit_width(result->type.dtype) > bit_width(widest->type.dtype)))
      widest = result;
  }
  return widest;
}

void set_port_type(Graph& graph, PortKind kind, size_t position, const std::optional<DType>& wanted) {
  const Value& port = *ports_of(graph, kind)[position].value;
  const Value* integers = integers_beside(port, kind);
  if (wanted == port.type.dtype || (!wanted && !integers)) return;
  require<Unsupported>(integers != nullptr, "the model does not quantize it, so it has no scale for {}",
                       wanted.value_or(DType::F32));
  const Type old = port.type, type = wanted == DType::F32
                                         ? Type{}
                                         : with_width_of(wanted.value_or(integers->type.dtype), integers->type);
  const auto to = [](const Type& like) {
    return [=](Expr x) { return like.quantization ? quantized(x, like) : dequantized(x); };
  };
  convert_port(graph, kind, position, to(type), to(old));
}

/// Ports of plain integers and booleans stay as they are.
void set_types_of(Graph& graph, PortKind kind, const std::vector<std::string>& names, bool quantizes_all) {
  const std::vector<Output> ports = ports_of(graph, kind);
  const char* const side = kind == PortKind::Input ? "input" : "output";
  require<UsageError>(names.size() <= 1 || names.size() == ports.size(),
                      "--{}_type names {} types, but the model has {} {}s", side, names.size(), ports.size(), side);
  for (size_t i = 0; i < ports.size() && (quantizes_all || !names.empty()); ++i) {
    in_context(fmt::format("--{}_type: {} {}", side, side, quote(ports[i].name)), [&] {
      const std::optional<DType> wanted = dtype_of_option(names.empty() ? "" : names[i % names.size()]);
      const Type& type = ports[i].value->type;
      if (type.dtype != DType::F32 && !type.quantization) {
        return require<UsageError>(names.size() <= 1 || wanted == type.dtype, "it is {}, and can only be named as that",
                                   type.dtype);
      }
      require<UsageError>(!wanted || wanted == DType::F32 || (is_integer(*wanted) && byte_width(*wanted) <= 2),
                          "it can be float32, uint8, int8 or int16");
      set_port_type(graph, kind, i, wanted);
    });
  }
}

Rules port_conversion_rules(const Target* target) {
  const Pattern real =
      dequantizing([](const Value& x) { return granularity_of(x.type) == Granularity::Tensor && !x.constant; });
  const bool is_direct = target && target->scheme == QuantizationScheme::One;
  return {quantizing_rule("join_port_conversions", real, [=](const Match& m, const Type& type) {
    return is_direct ? quantized(m.input(0), type) : requantized(m.input(0), type);
  })};
}

}  // namespace

std::optional<DType> dtype_of_option(std::string_view name) {
  using enum DType;
  for (const auto& [known, dtype] : std::initializer_list<std::pair<std::string_view, DType>>{{"float32", F32},
                                                                                              {"float16", F16},
                                                                                              {"uint8", U8},
                                                                                              {"int4", I4},
                                                                                              {"int8", I8},
                                                                                              {"int16", I16},
                                                                                              {"int32", I32},
                                                                                              {"int64", I64},
                                                                                              {"bool", Bool}}) {
    if (equal_in_any_case(trimmed(name), known)) return dtype;
  }
  return std::nullopt;
}

bool set_port_types(Model& model, PassContext& context) {
  const PipelineOptions& options = context.options();
  set_types_of(model.main(), PortKind::Input, options.input_type, !options.quantize.empty());
  set_types_of(model.main(), PortKind::Output, options.output_type, !options.quantize.empty());
  pattern_pass(port_conversion_rules(context.has_target() ? &context.target() : nullptr))(model.main(), context);
  model.main().eliminate_dead_code();
  return true;
}

}  // namespace circlet
