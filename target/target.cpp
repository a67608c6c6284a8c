#include "target/target.h"

#include <algorithm>

namespace circlet {

const Support* Target::row(Op op) const {
  const auto found = operators.find(op);
  return found == operators.end() ? nullptr : &found->second;
}

const Target* Target::runtime_of(Op op) const {
  return std::ranges::count(cpu_operators, op) > 0 ? cpu_runtime.get() : nullptr;
}

bool Target::takes(Op op, DType dtype) const { return row(op) && row(op)->types.has({dtype}); }

bool Target::takes_quantized(Op op, DType dtype) const {
  return row(op) && row(op)->types.has({dtype, {}, shared({})}) &&
         (!runtime_of(op) || runtime_of(op)->takes_quantized(op, dtype));
}

Quantization Target::fixed_quantization(Op op, DType dtype) const {
  if (const auto given = scheme.fixed_ranges.find({op, dtype}); given != scheme.fixed_ranges.end())
    return quantization_covering(given->second, dtype, scheme.is_symmetric);
  Quantization usual = circlet::fixed_quantization(op, dtype);
  if (!scheme.is_symmetric || dtype != DType::I8 || usual.is_symmetric()) return usual;
  return quantization_covering(covered_by({dtype, {}, shared(usual)}), dtype, true);
}

Target before_quantization(Target target) {
  const auto add_floats = [](TypeSet& types) {
    if (types.quantized_dtype()) types = types | TypeSet::plain(DType::F32);
  };
  add_floats(target.port_types);
  for (auto& [op, row] : target.operators) add_floats(row.types);
  for (Limit& limit : target.limits) add_floats(limit.types);
  target.cpu_types = target.cpu_types.without(TypeSet::plain(DType::F32));
  return target;
}

int64_t Target::max_rank_of(Op op) const { return row(op) ? std::min(max_rank, row(op)->max_rank) : max_rank; }

Granularity granularity_of(const Type& type) {
  if (!type.quantization || !type.quantization->is_per_axis()) return Granularity::Tensor;
  return type.quantization->block_size > 0 ? Granularity::Block : Granularity::Channel;
}

bool TypeSignature::matches(const Node& node) const {
  const auto allows = [](TypeSet types, const Type& type) { return types == TypeSet() || types.has(type); };
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!node.inputs[i] || !is_data_operand(node.op, i)) continue;
    const Type& type = node.inputs[i]->type;
    const OperandRole role = role_of(node.op, i);
    if (!allows(role == OperandRole::Weights ? weights : role == OperandRole::Bias ? bias : data, type)) return false;
    const Granularity given = granularity_of(type);
    if (role == OperandRole::Weights &&
        (granularity == Granularity::Block ? given != granularity : given > granularity))
      return false;
    if (role != OperandRole::Weights && given == Granularity::Block && !is_ggml(type.dtype)) return false;
  }
  // Comparisons and searches give plain numbers.
  const Type& first = node.output()->type;
  return (!first.quantization && !is_float(first.dtype)) || allows(result, first);
}

}  // namespace circlet
