#include "quantize/solve.h"

#include <algorithm>
#include <cmath>

#include "interpreter/fast/simd/simd.h"
#include "interpreter/fast/thread_pool.h"
#include "interpreter/quantization.h"
#include "ir/build/ports.h"
#include "ir/build/quantized.h"
#include "quantize/calibration/ranges.h"
#include "quantize/weights/layers.h"
#include "support/host.h"

namespace circlet::quantizer {
namespace {

/// Each element has a scale of its own, and the code 1 or -1.
Encoding as_signs_and_scales(const Value& parameter, DType dtype) {
  const Tensor values = parameter.constant->load();
  Quantization own{{}, {}, std::max<int64_t>(values.rank() - 1, 0)};
  for (const float x : values.as<float>()) {
    own.scales.push_back(std::abs(x));
    own.zero_points.push_back(dtype == DType::U8 && x < 0 ? 1 : 0);
  }
  return {{dtype, {}, shared(own)}, quantize(values, own, dtype), parameter.name};
}

bool is_parameter_vector(const Node& node, size_t operand) {
  const Value& value = *node.inputs[operand];
  return operand > 0 && value.constant && (has(node.op, Trait::Normalizes) || node.op == Op::Prelu) &&
         value.type.shape.rank() > 0 && value.type.shape.elements() == value.type.shape.back();
}

bool looks_up_rows(const Node& node) {
  const Value& table = *node.inputs[0];
  return node.op == Op::Gather && node.attributes[attr::axis] == 0 && table.constant &&
         table.type.dtype == DType::F32 && table.type.shape.rank() == 2;
}

/// Kernels scale their sums into the result by a fixed-point factor, and XNNPACK takes none from 256 on. An ADD of 16
/// bits has four more.
float finest_result_scale(const Node& node, const OperatorPlan& plan) {
  if (info(node.op).quantization != QuantizationRule::Rescales) return 0;
  const auto scale = [&](size_t operand) { return scale_of(plan.operands[operand].type); };
  const bool is_wide = plan.operands[input_operand(node.op)].type.dtype == DType::I16;
  if (node.op == Op::Add || node.op == Op::Sub) return std::max(scale(0), scale(1)) / (is_wide ? 4096.0F : 128.0F);
  if (node.op == Op::Mul || node.op == Op::BatchMatMul) return scale(0) * scale(1) / 128;
  if (is_wide) return 0;
  if (!weights_spec(node.op)) return scale(0) / 128;
  const Tensor weights = node.inputs[weights_operand(node.op)]->constant->load();
  const float largest = weights.size() == 0 ? 0 : fast::summary_of(weights.as<const float>()).magnitude();
  return scale(input_operand(node.op)) * largest / INT8_MAX / 128;
}

class Solver {
 public:
  Solver(const Ranges& ranges, const Precisions& precisions, const Target& target)
      : ranges_(ranges), precisions_(precisions), target_(target) {}

  /// All ports of a group get the widest type in which an operator beside one of them computes.
  void plan_tied_ports(const Model& model, const ScaleGroups& groups) {
    std::vector<const Value*> ports;
    for (const Graph& graph : model.graphs) {
      for (const Output& port : concatenated(ports_of(graph, PortKind::Input), graph.outputs())) {
        if (groups.is_tied(port.value->name)) ports.push_back(port.value);
      }
    }
    std::map<std::string, DType> dtypes;
    for (const Value* port : ports) {
      for (const Use& use : port->producer ? std::vector{Use{port->producer, 0}} : port->uses) {
        const std::optional<DType> dtype = kernel_type(*use.node, precisions_, target_);
        if (dtype == DType::I16) dtypes[groups.group_of(port->name)] = *dtype;
        if (dtype) dtypes.emplace(groups.group_of(port->name), *dtype);
      }
    }
    for (const State& state : states_of(model).pairs) {
      if (state.axis && precisions_.caches) dtypes[groups.group_of(state.input)] = *precisions_.caches;
    }
    for (const Value* port : ports) {
      const auto dtype = dtypes.find(groups.group_of(port->name));
      if (dtype == dtypes.end()) continue;
      plan_.ports[port->name] = ranges_.type_of_group(*port, dtype->second);
      if (!port->producer) computed_[port] = plan_.ports[port->name];
    }
  }

  void plan_activations(const Node& node) {
    if (node.op == Op::Quantize || node.op == Op::Dequantize) return plan_conversion(node);
    const std::optional<DType> dtype = kernel_type(node, precisions_, target_);
    const bool reads_any_type = node.op == Op::Shape && computed_.contains(node.inputs[0]);
    if (!dtype && !reads_any_type) return;
    OperatorPlan& plan = plan_.operators.emplace(node.output()->name, node).first->second;
    if (reads_any_type) {
      plan.operands[0].type = computed_[node.inputs[0]];
      return;
    }
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] && node.inputs[i]->type.dtype == DType::F32 && role_of(node.op, i) == OperandRole::Data)
        plan.operands[i] = operand_of(node, i, *dtype);
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i]->type.dtype == DType::F32)
        computed_[node.outputs[i]] = plan.results[i] = result_of(node, *node.outputs[i], plan, *dtype);
    }
    if (weights_spec(node.op)) layers_.emplace_back(&node, &plan);
    if (looks_up_rows(node)) lookups_.emplace_back(&node, &plan);
  }

  /// The weights come last, since each layer's take long and need only the type of its input.
  void plan_weights(const Statistics& statistics, const Recipe& recipe) {
    // Layers that read one constant in one format, in any graph, share its codes.
    std::map<std::tuple<std::string, Op, DType, bool>, size_t> positions;
    std::vector<decltype(layers_)> groups;
    for (const auto& [layer, plan] : layers_) {
      const std::tuple key(layer->inputs[weights_operand(layer->op)]->constant->identity(), layer->op,
                           plan->operands[input_operand(layer->op)].type.dtype,
                           precisions_.operators.at(layer->output()->name).is_per_tensor);
      if (positions.try_emplace(key, groups.size()).second) groups.emplace_back();
      groups[positions[key]].emplace_back(layer, plan);
    }
    fast::ThreadPool(all_cores()).for_each(groups.size(), [&](size_t i) {
      const Node& layer = *groups[i][0].first;
      LayerFormat format =
          *layer_format(target_, layer, groups[i][0].second->operands[input_operand(layer.op)].type.dtype);
      if (precisions_.operators.at(layer.output()->name).is_per_tensor)
        format.weights.granularity = Granularity::Tensor;
      in_context(describe(layer),
                 [&] { plan_weights_and_biases(groups[i], format, statistics.moments_of(layer), recipe); });
    });
  }

  /// A table that is also a layer's weights is read from those, and so stored once. A decoder's table of tokens, which
  /// is a large part of it, gets the format of weights in any case.
  void plan_tables(const States& states, const Recipe& recipe) {
    std::map<std::string, Encoding> stored;
    for (const auto& [layer, plan] : layers_) {
      if (layer->op == Op::FullyConnected && has_a_scale_for_each_row(plan->operands[1].type))
        stored.emplace(layer->inputs[1]->constant->identity(), plan->operands[1]);
    }
    const std::vector<LayerFormat> formats = layer_formats(target_, Op::FullyConnected, DType::I16);
    const bool has_narrow_weights = !formats.empty() && formats[0].weights.dtype == DType::I8;
    for (const auto& [lookup, plan] : lookups_) {
      const Value& table = *lookup->inputs[0];
      const std::string identity = table.constant->identity();
      if (!stored.contains(identity) && has_narrow_weights && plan->results[0].dtype == DType::I16 &&
          holds_tokens(*lookup->inputs[1], states)) {
        const Tensor rows = table.constant->load();
        const auto scales = shared(weight_parameters(rows, 0, {DType::I8, Granularity::Channel}, recipe));
        stored[identity] = {{DType::I8, table.type.shape, scales}, quantize(rows, *scales, DType::I8), table.name};
      }
      if (stored.contains(identity) && has_a_scale_for_each_row(stored[identity].type))
        plan->operands[0] = stored[identity];
    }
  }

  Plan finish() { return std::move(plan_); }

 private:
  /// Whether a lookup can read such a table: it gathers the scales too, and multiplies in 16 bits.
  bool has_a_scale_for_each_row(const Type& table) const {
    const bool widens =
        table.dtype == DType::I16 || (table.dtype == DType::I8 && takes_conversion(target_, DType::I8, DType::I16));
    return widens && granularity_of(table) == Granularity::Channel &&
           target_.takes_quantized(Op::Gather, table.dtype) && target_.takes_quantized(Op::Gather, DType::I16) &&
           target_.takes_quantized(Op::Mul, DType::I16);
  }

  /// The source's own QUANTIZE keeps its scale, and the readers of its DEQUANTIZE get the integers.
  void plan_conversion(const Node& node) {
    const Value &operand = *node.inputs[0], &result = *node.output();
    const Type& integers = node.op == Op::Quantize        ? result.type
                           : computed_.contains(&operand) ? computed_[&operand]
                                                          : operand.type;
    if (!integers.quantization || integers.quantization->is_per_axis() || bit_width(integers.dtype) < 8 ||
        bit_width(integers.dtype) > 16)
      return;
    OperatorPlan& plan = plan_.operators.emplace(result.name, node).first->second;
    const bool may_flip = node.op == Op::Quantize && bit_width(integers.dtype) == 8 && result.output_count == 0 &&
                          std::ranges::all_of(result.uses, is_dequantize, &Use::node);
    computed_[&result] = plan.operands[0].type = may_flip ? with_width_of(precisions_.narrow, integers) : integers;
    if (node.op == Op::Quantize) plan.results[0] = computed_[&result];
  }

  Encoding operand_of(const Node& node, size_t operand, DType dtype) const {
    const Value& value = *node.inputs[operand];
    if (target_.scheme.scales_each_parameter && is_parameter_vector(node, operand) &&
        !precisions_.operators.at(node.output()->name).is_per_tensor)
      return as_signs_and_scales(value, dtype);
    if (joins_operands(node)) return {ranges_.type_of(*node.output(), dtype)};
    // To widen integers needs no new range, since they cannot have left the old one.
    const auto computed = computed_.find(&value);
    if (computed == computed_.end() || bit_width(computed->second.dtype) > bit_width(dtype))
      return {ranges_.type_of(value, dtype)};
    const Type same = with_width_of(dtype, computed->second);
    // LiteRT compares only at scales below 1.
    const bool compares = node.output()->type.dtype == DType::Bool;
    return {compares && scale_of(same) >= 1 ? ranges_.type_of_group(value, dtype) : same};
  }

  Type result_of(const Node& node, const Value& result, const OperatorPlan& plan, DType dtype) const {
    if (node.op == Op::Cast) return {dtype, {}, shared({{1}, {0}})};
    if (keeps_scale(node.op)) return plan.operands[input_operand(node.op)].type;
    Type type = ranges_.type_of(result, dtype);
    if (info(node.op).quantization == QuantizationRule::FixedRange) return type;
    if (const Node* next = result.has_one_use() ? result.uses[0].node : nullptr;
        next && next->op == Op::Quantize && bit_width(next->output()->type.dtype) == bit_width(dtype))
      type = with_width_of(dtype, next->output()->type);
    const float least = finest_result_scale(node, plan);
    if (scale_of(type) < least) type.quantization = shared({{least}, type.quantization->zero_points});
    return type;
  }

  const Ranges& ranges_;
  const Precisions& precisions_;
  const Target& target_;
  Plan plan_;
  /// The type in which each tensor that is quantized comes about.
  std::unordered_map<const Value*, Type> computed_;
  std::vector<std::pair<const Node*, OperatorPlan*>> layers_, lookups_;
};

}  // namespace

std::vector<const Node*> layers_of_few_bits(const Graph& graph, const Precisions& precisions, const Target& target) {
  std::vector<const Node*> layers = graph.nodes();
  std::erase_if(layers, [&](const Node* node) {
    const std::optional<DType> dtype = weights_spec(node->op) ? kernel_type(*node, precisions, target) : std::nullopt;
    return !dtype || bit_width(layer_format(target, *node, *dtype)->weights.dtype) > 8;
  });
  return layers;
}

Plan solve(const Model& model, const ScaleGroups& groups, const Statistics& statistics, const Precisions& precisions,
           const Target& target, const Recipe& recipe) {
  const Ranges ranges(model, groups, statistics, target, recipe);
  Solver solver(ranges, precisions, target);
  solver.plan_tied_ports(model, groups);
  for (const Graph& graph : model.graphs) {
    for (const Node* node : graph.nodes())
      in_context([&] { return describe(*node); }, [&] { solver.plan_activations(*node); });
  }
  solver.plan_weights(statistics, recipe);
  solver.plan_tables(states_of(model), recipe);
  return solver.finish();
}

}  // namespace circlet::quantizer
