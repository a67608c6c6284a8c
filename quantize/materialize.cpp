#include "quantize/materialize.h"

#include <algorithm>
#include <unordered_map>

#include "interpreter/quantization.h"
#include "ir/build/graph_mapper.h"
#include "ir/build/quantized.h"
#include "ir/ops/quantization_rules.h"
#include "quantize/kernels.h"

namespace circlet::quantizer {
namespace {

bool has_elements_of(const Type& type, const Type& like) {
  return type.dtype == like.dtype && same_quantization(type, like);
}

/// No runtime gathers from a table with a scale for each row, so the scales are gathered too.
Expr gathered_with_scales(const Encoding& table, Expr indices, const Type& result, const Target& target) {
  Builder& builder = indices.builder();
  const std::vector<float>& scales = table.type.quantization->scales;
  const Expr codes = builder.constant(*table.codes, shared({{1}, {zero_point_of(table.type)}}), table.name);
  const Expr factors = builder.constant(Tensor::of({std::ssize(scales), 1}, scales));
  const Expr rows = gather(codes, indices, 0);
  if (!result.quantization) return dequantized(rows) * gather(factors, indices, 0);
  const auto wide = [](float scale) { return Type{DType::I16, {}, shared({{scale}, {0}})}; };
  const Expr wide_rows = converted(rows, wide(1), target),
             wide_factors = gather(converted(factors, wide(std::ranges::max(scales) / INT16_MAX), target), indices, 0);
  const Type product = with_width_of(DType::I16, result).with(rows.shape());
  return converted(builder.add_declared({Op::Mul, {wide_rows.value(), wide_factors.value()}}, {product})[0], result,
                   target);
}

class GraphMaterializer {
 public:
  GraphMaterializer(const Graph& source, const Plan& plan, const Target& target)
      : source_(source), plan_(plan), target_(target), mapper_(source, nullptr) {}

  Graph build() {
    for (const Value* input : source_.inputs()) {
      conversions_[input] = {{input->type, mapper_.map_input(*input, input->type)}};
      mapper_.map(*input, at_port(input));
    }
    for (const Node* node : source_.nodes()) add(*node);
    for (const auto& [name, value] : source_.outputs()) {
      const Expr integers = at_port(value);
      const bool is_converted = integers.value() != mapper_(value).value();
      mapper_.graph().add_output(name, (is_converted ? dequantized(integers) : in_type(value, value->type)).value());
    }
    return mapper_.finish();
  }

 private:
  /// Each tensor is converted to each type only once.
  Expr in_type(const Value* value, const Type& like) {
    const Expr computed = mapper_(value);
    if (!value || has_elements_of(computed.type(), like)) return computed;
    std::vector<std::pair<Type, Expr>>& known = conversions_[value];
    const auto found = std::ranges::find_if(known, [&](const auto& each) { return has_elements_of(each.first, like); });
    if (found != known.end()) return found->second;
    mapper_.builder().set_scope(value->name, value->producer ? value->producer->origins : Origins{value->name});
    const Expr result = known.emplace_back(like, converted(computed, like, target_)).second;
    if (result.is_constant()) mapper_.graph().rename(result.value(), value->name);
    return result;
  }

  Expr at_port(const Value* value) {
    const auto fixed = plan_.ports.find(value->name);
    return fixed == plan_.ports.end() ? mapper_(value) : in_type(value, fixed->second);
  }

  void add(const Node& node) {
    const auto found = node.is_pure() ? plan_.operators.find(node.output()->name) : plan_.operators.end();
    const bool is_planned = found != plan_.operators.end();
    const OperatorPlan& plan = is_planned ? found->second : OperatorPlan(node);
    std::vector<Expr> operands;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Encoding& encoding = plan.operands[i];
      operands.push_back(encoding.codes ? mapper_(node.inputs[i]) : in_type(node.inputs[i], encoding.type));
    }
    mapper_.map_node(
        node, [&] { return is_planned ? materialize(node, operands, plan, target_) : mapper_.copy(node, operands); });
  }

  const Graph& source_;
  const Plan& plan_;
  const Target& target_;
  GraphMapper mapper_;
  std::unordered_map<const Value*, std::vector<std::pair<Type, Expr>>> conversions_;
};

}  // namespace

Model materialize(const Model& model, const Plan& plan, const Target& target) {
  Model result = model.clone();
  for (Graph& graph : result.graphs) graph = GraphMaterializer(graph, plan, target).build();
  return result;
}

std::vector<Expr> materialize(const Node& node, std::vector<Expr> operands, const OperatorPlan& plan,
                              const Target& target) {
  Builder& builder = operands[0].builder();
  if (node.op == Op::Quantize) return {converted(operands[0], plan.results[0], target)};
  const Encoding& first = plan.operands[0];
  if (node.op == Op::Gather && first.codes && granularity_of(first.type) == Granularity::Channel)
    return {gathered_with_scales(first, operands[1], plan.results[0], target)};
  operands.resize(plan.operands.size());
  Node added{.op = node.op, .attributes = node.attributes, .passthrough = node.passthrough};
  for (size_t i = 0; i < operands.size(); ++i) {
    const auto& [type, codes, name] = plan.operands[i];
    const Expr operand = codes         ? builder.constant(*codes, type.quantization, name)
                         : operands[i] ? converted(operands[i], type, target)
                                       : Expr();
    added.inputs.push_back(operand.value());
  }
  std::vector<Type> types = plan.results;
  for (size_t i = 0; i < types.size(); ++i) types[i].shape = node.outputs[i]->type.shape;
  if (node.op == Op::Cast) added.attributes = {attr::cast_type(types[0].dtype)};
  return builder.add_declared(std::move(added), types);
}

Expr converted(Expr x, const Type& like, const Target& target) {
  if (has_elements_of(x.type(), like)) return x;
  if (like.dtype == DType::F16) return x.is_constant() ? stored_as_halves(x) : x;
  if (!like.quantization) return x.type().quantization ? dequantized(x) : cast(x, like.dtype);
  if (const Expr integers = quantized_source(x)) return converted(integers, like, target);
  if (x.is_constant()) {
    const Tensor real = (x.type().quantization ? dequantized_constant(x) : x).tensor();
    return x.builder().constant(quantize(real, *like.quantization, like.dtype), like.quantization);
  }
  if (!x.type().quantization) return quantized(x, like);
  const Expr direct = requantized(x, like, target);
  return direct ? direct : quantized(dequantized(x), like);
}

Expr requantized(Expr integers, const Type& like, const Target& target) {
  const DType from = integers.dtype(), to = like.dtype;
  if (has_elements_of(integers.type(), like) || takes_conversion(target, from, to)) return quantized(integers, like);
  // LiteRT goes between uint8 and int16 only through int8.
  if (!takes_conversion(target, from, DType::I8) || !takes_conversion(target, DType::I8, to)) return {};
  return quantized(quantized(integers, with_width_of(DType::I8, to == DType::U8 ? like : integers.type())), like);
}

Expr dequantized_constant(Expr integers) {
  return integers.builder().constant(*dequantized_value(*integers.value()).constant);
}

Expr stored_as_halves(Expr constant) {
  const Constant wide = *constant.value()->constant;
  const auto make = [wide] { return wide.load().converted(DType::F16); };
  const Expr halves = constant.builder().constant(
      Constant(DType::F16, wide.extents(), make, wide.steps() + 1, "f16 " + wide.identity()));
  return constant.builder().add_declared({Op::Dequantize, {halves.value()}}, {constant.type()})[0];
}

}  // namespace circlet::quantizer
