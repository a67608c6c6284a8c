#include "passes/finalize/port_types.h"

#include "ir/build/ports.h"
#include "ir/build/quantized.h"
#include "ir/metadata/encoder.h"
#include "passes/qdq/qdq.h"
#include "passes/quantize/state.h"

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

/// Ports of plain integers and booleans stay as they are. One type for all ports leaves a decoder's caches theirs.
void set_types_of(Graph& graph, PortKind kind, const std::vector<DType>& dtypes, bool quantizes_all,
                  const States& states) {
  const std::vector<Output> ports = ports_of(graph, kind);
  const char* const side = kind == PortKind::Input ? "input" : "output";
  require<UsageError>(dtypes.size() <= 1 || dtypes.size() == ports.size(),
                      "--{}_type names {} types, but the model has {} {}s", side, dtypes.size(), ports.size(), side);
  for (size_t i = 0; i < ports.size() && (quantizes_all || !dtypes.empty()); ++i) {
    in_context(fmt::format("--{}_type: {} {}", side, side, quote(ports[i].name)), [&] {
      std::optional<DType> wanted;
      const bool is_cache = states.is_decoder() && states.has_port(ports[i].name);
      if (dtypes.size() > (is_cache ? 1 : 0)) wanted = dtypes[i % dtypes.size()];
      const Type& type = ports[i].value->type;
      if (type.dtype != DType::F32 && !type.quantization) {
        return require<UsageError>(dtypes.size() <= 1 || dtypes[i] == type.dtype,
                                   "it is {}, and can only be named as that", type.dtype);
      }
      require<UsageError>(!wanted || wanted == DType::F32 || (is_integer(*wanted) && byte_width(*wanted) <= 2),
                          "it can be float32, uint8, int8 or int16");
      set_port_type(graph, kind, i, wanted);
    });
  }
}

Rule join_port_conversions(const Target& target) {
  const Pattern real =
      dequantizing([](const Value& x) { return granularity_of(x.type) == Granularity::Tensor && !x.constant; });
  return quantizing_rule("join_port_conversions", real, [&target](const Match& m, const Type& type) {
    return safely_requantized(m.input(0), type, target);
  });
}

}  // namespace

bool set_port_types(Model& model, PassContext& context) {
  const PipelineOptions& options = context.options();
  States states = states_of(model);
  // The results of an encoder are handed on as they come, like caches.
  states.pairs = concatenated(states.pairs, encoder_results(model));
  for (const int64_t index : context.quantization->samples.graphs) {
    Graph& graph = model.graphs[index];
    set_types_of(graph, PortKind::Input, options.input_type, options.quantize.has_value(), states);
    set_types_of(graph, PortKind::Output, options.output_type, options.quantize.has_value(), states);
    pattern_pass({join_port_conversions(context.has_target() ? context.target() : litert_target())})(graph, context);
    graph.eliminate_dead_code();
  }
  return true;
}

}  // namespace circlet
