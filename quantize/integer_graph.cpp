#include "quantize/integer_graph.h"

#include <algorithm>
#include <cmath>

#include "interpreter/fast/thread_pool.h"
#include "interpreter/quantization.h"
#include "ir/build/quantized.h"
#include "quantize/scheme.h"
#include "quantize/weights/layers.h"

namespace circlet::quantizer {
namespace {

/// ONE gives each element of a norm's or a PRELU's parameter a scale of its own, and the code 1 or -1.
Value as_signs_and_scales(const Value& parameter, DType dtype) {
  const Tensor values = parameter.constant->load();
  Quantization own{{}, {}, std::max<int64_t>(values.rank() - 1, 0)};
  for (const float x : values.as<float>()) {
    own.scales.push_back(std::abs(x));
    own.zero_points.push_back(dtype == DType::U8 && x < 0 ? 1 : 0);
  }
  return {.name = parameter.name,
          .type = {dtype, parameter.type.shape, shared(own)},
          .constant = quantize(values, own, dtype)};
}

class IntegerGraphBuilder {
 public:
  IntegerGraphBuilder(const Graph& source, const PrecisionPlan& plan, const Ranges& ranges, const Target& target)
      : plan_(plan), ranges_(ranges), target_(target), forms_(source.value_count()) {
    graph_.name = source.name;
    for (const Value* input : source.inputs())
      forms_[input->id] = {builder_(graph_.add_input(input->name, input->type))};
    for (const Node* node : source.nodes()) in_context([&] { return describe(*node); }, [&] { add(*node); });
    for (const auto& [name, value] : source.outputs()) graph_.add_output(name, unquantized(value).value());
  }

  /// The weights come last, since each layer's take long and need only the type of its input.
  Graph finish(const MomentsObserver* moments, int threads) {
    std::vector<std::array<Value, 2>> constants(layers_.size());
    fast::ThreadPool(threads).for_each(layers_.size(), [&](size_t i) {
      const auto [source, added] = layers_[i];
      const Type& input = data_of(*added).type;
      WeightFormat format = *weight_format(target_, *source, input.dtype);
      if (plan_.coarse_layers.contains(source)) format.granularity = Granularity::Tensor;
      constants[i] = in_context(describe(*source), [&] {
        return integer_weights_and_bias(*source, input, format, moments ? moments->of(*source) : nullptr);
      });
    });
    for (size_t i = 0; i < layers_.size(); ++i) {
      const Node* layer = layers_[i].second;
      graph_.set_input(layer, weights_operand(layer->op), graph_.add_value(constants[i][0]));
      graph_.set_input(layer, bias_operand(layer->op), graph_.add_value(constants[i][1]));
    }
    graph_.eliminate_dead_code();
    return graph_.clone();
  }

 private:
  /// As it was computed, or for a constant as it was stored.
  Expr first_form(const Value* value) {
    if (forms_[value->id].empty())
      forms_[value->id] = {builder_(graph_.add_value(
          {.name = value->name, .type = value->type, .constant = value->constant, .passthrough = value->passthrough}))};
    return forms_[value->id][0];
  }

  Expr in_type(const Value* value, const Type& like) {
    const Expr first = first_form(value);
    std::vector<Expr>& forms = forms_[value->id];
    const auto found = std::ranges::find_if(
        forms, [&](Expr x) { return x.dtype() == like.dtype && same_quantization(x.type(), like); });
    if (found != forms.end()) return *found;
    builder_.set_scope(value->name, value->producer ? value->producer->origins : Origins{value->name});
    forms.push_back(converted(first, like));
    if (value->constant) graph_.rename(forms.back().value(), value->name);
    return forms.back();
  }

  Expr converted(Expr x, const Type& like) {
    if (!like.quantization) return dequantized(x);
    if (x.is_constant())
      return builder_.constant(quantize(x.tensor(), *like.quantization, like.dtype), like.quantization);
    if (!x.type().quantization || takes_conversion(target_, x.dtype(), like.dtype)) return quantized(x, like);
    // LiteRT goes between uint8 and int16 only through int8.
    const bool has_route =
        takes_conversion(target_, x.dtype(), DType::I8) && takes_conversion(target_, DType::I8, like.dtype);
    return quantized(
        has_route ? quantized(x, with_width_of(DType::I8, like.dtype == DType::U8 ? like : x.type())) : dequantized(x),
        like);
  }

  Expr unquantized(const Value* value) { return value ? in_type(value, value->type) : Expr(); }

  /// With any parameters.
  Expr in_dtype(const Value* value, DType dtype) {
    const Type first = first_form(value).type();
    const bool is_no_finer = first.quantization && bit_width(first.dtype) <= bit_width(dtype);
    return in_type(value, is_no_finer ? with_width_of(dtype, first) : ranges_.type_of(*value, dtype));
  }

  Expr operand_of(const Node& node, size_t operand, DType dtype) {
    const Value* value = node.inputs[operand];
    if (value && node.op == Op::Shape) return first_form(value);
    if (!value || dtype == DType::F32 || value->type.dtype != DType::F32 ||
        role_of(node.op, operand) != OperandRole::Data)
      return unquantized(value);
    const bool is_parameter =
        operand > 0 && value->constant && (has(node.op, Trait::Normalizes) || node.op == Op::Prelu);
    if (is_parameter && target_.scheme == QuantizationScheme::One && value->type.shape.rank() > 0 &&
        value->type.shape.elements() == value->type.shape.back())
      return builder_(graph_.add_value(as_signs_and_scales(*value, dtype)));
    return joins_operands(node) ? in_type(value, ranges_.type_of(*node.output(), dtype)) : in_dtype(value, dtype);
  }

  /// Whether the result takes its elements from several operands, which must then all have its scale.
  static bool joins_operands(const Node& node) {
    const auto is_data = [&](int64_t i) { return role_of(node.op, i) == OperandRole::Data; };
    return picks_elements(node) && std::ranges::count_if(iota(0, std::ssize(node.inputs)), is_data) > 1;
  }

  Type result_type(const Node& node, const Value& result, const Node& added, DType dtype) const {
    if (dtype == DType::F32 || result.type.dtype != DType::F32) return result.type;
    if (node.op == Op::Cast) return {dtype, result.type.shape, shared({{1}, {0}})};
    const QuantizationRule rule = info(node.op).quantization;
    if (rule == QuantizationRule::SameScale || rule == QuantizationRule::SharedScale)
      return data_of(added).type.with(result.type.shape);
    Type type = ranges_.type_of(result, dtype);
    if (node.op != Op::Add && node.op != Op::Sub) return type;
    // The kernels align their operands in steps that are only so much finer than the coarser one's.
    constexpr float max_refinement = 4096;
    const float least = std::max(scale_of(added.inputs[0]->type), scale_of(added.inputs[1]->type)) / max_refinement;
    if (scale_of(type) < least) type.quantization = shared({{least}, type.quantization->zero_points});
    return type;
  }

  void add(const Node& node) {
    const DType dtype = plan_.of(&node);
    const bool is_integer_layer = dtype != DType::F32 && weights_spec(node.op);
    Node added{.op = node.op, .attributes = node.attributes, .passthrough = node.passthrough};
    for (size_t i = 0; i < node.inputs.size(); ++i) added.inputs.push_back(operand_of(node, i, dtype).value());
    if (is_integer_layer) added.inputs.resize(bias_operand(node.op) + 1);
    if (node.op == Op::Cast && dtype != DType::F32) added.attributes = {attr::cast_type(dtype)};
    std::vector<Type> types;
    types.reserve(node.outputs.size());
    for (const Value* result : node.outputs) types.push_back(result_type(node, *result, added, dtype));
    builder_.set_scope("", node.origins);
    const std::vector<Expr> results = builder_.add_declared(std::move(added), types);
    for (size_t i = 0; i < results.size(); ++i) {
      graph_.rename(results[i].value(), node.outputs[i]->name);
      forms_[node.outputs[i]->id] = {results[i]};
    }
    if (is_integer_layer) layers_.emplace_back(&node, results[0].value()->producer);
  }

  const PrecisionPlan& plan_;
  const Ranges& ranges_;
  const Target& target_;
  Graph graph_;
  Builder builder_{graph_, nullptr};
  /// By the id of a value of the source: that value in each type that was needed so far.
  std::vector<std::vector<Expr>> forms_;
  /// Each in the source, and in the new graph.
  std::vector<std::pair<const Node*, const Node*>> layers_;
};

}  // namespace

Graph integer_graph(const Graph& graph, const PrecisionPlan& plan, const Ranges& ranges, const MomentsObserver* moments,
                    const Target& target, int threads) {
  return IntegerGraphBuilder(graph, plan, ranges, target).finish(moments, threads);
}

}  // namespace circlet::quantizer
