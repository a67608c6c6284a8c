#include "passes/legalize/legalize.h"

#include <algorithm>
#include <memory>

#include "passes/legalize/patterns.h"
#include "passes/legalize/workarounds.h"
#include "passes/simplify/simplify.h"
#include "target/legality.h"

namespace circlet {
namespace {

Rules only_where(const Pattern::Test& test, Rules rules) {
  for (Rule& rule : rules) {
    rule.rewrite = [test, rewrite = rule.rewrite](const Match& m) {
      return test(*m.root().output()) ? rewrite(m) : Rewrite();
    };
  }
  return rules;
}

Pattern::Test violating(const Target& target, std::vector<Violation::Kind> kinds) {
  return [shared = std::make_shared<const Target>(target), kinds = std::move(kinds)](const Value& result) {
    const std::optional<Violation> found = find_violation(*shared, *result.producer);
    return found && std::ranges::count(kinds, found->kind) > 0;
  };
}

/// What only a tool lacks is not worth a larger file, a slower operator, or a shape that can no longer be inferred.
bool is_cheap_to_rewrite(const Value& result) {
  constexpr int64_t max_constant_size = 1 << 16;
  const Node& node = *result.producer;
  const auto is_large = [](const Value* x) { return x && x->constant && x->constant->size() > max_constant_size; };
  const bool keeps_constants = node.op == Op::LogicalAnd || node.op == Op::LogicalOr;
  return !node.is_quantized() && node.op != Op::ScatterNd && !result.symbolic &&
         (keeps_constants || std::ranges::none_of(node.inputs, is_large));
}

Pattern::Test violating(const Tool& tool, Violation::Kind kind) {
  return [shared = std::make_shared<const Tool>(tool), kind](const Value& result) {
    const std::optional<Violation> found = find_violation(*shared, *result.producer);
    return found && found->kind == kind;
  };
}

Rules float_tool_rules(const Tool& tool, const Target& target, const PipelineOptions& options) {
  using Kind = Violation::Kind;
  Target types{tool.name, tool.operators};
  for (auto& [op, row] : types.operators) {
    if (options.narrows_ports()) row.types = row.types.without(TypeSet::plain(DType::I64));
    // The quantizer would round integers that are computed as floats.
    if (options.quantize) row.types = row.types.without(TypeSet::plain(DType::F32));
  }
  const Rules forms = all_of(
      {constraint_workarounds(tool.constraints), equivalent_ops(), movement_decompositions(), image_decompositions()});
  const Rules other_types = all_of(
      {equivalent_ops(), {compute_in_other_type(types)}, movement_decompositions(), integer_decompositions(target)});
  return only_where(is_cheap_to_rewrite, all_of({only_where(violating(tool, Kind::Form), forms),
                                                 only_where(violating(tool, Kind::Type), other_types)}));
}

/// Whether it is a tool for quantized models, and the options make such a model.
bool reads_rounded_result(const Tool& tool, const PipelineOptions& options) {
  return tool.reads == QuantizedPart::Weights ? options.is_lossy()
                                              : tool.reads == QuantizedPart::Activations && options.quantize;
}

Rules quantized_tool_rules(const Tool& tool, Rules decompositions) {
  return concatenated(constraint_workarounds(tool.constraints),
                      only_where(violating(tool, Violation::Kind::Operator), std::move(decompositions)));
}

}  // namespace

Rules fallback_rules(const Target& target, const PipelineOptions& options) {
  Rules rules;
  for (const Tool& tool : target.tools) {
    if (tool.reads == QuantizedPart::Nothing)
      rules = concatenated(std::move(rules), float_tool_rules(tool, target, options));
    if (!reads_rounded_result(tool, options)) continue;
    if (tool.operators.contains(Op::Less) && tool.operators.at(Op::Less).types == TypeSet())
      rules.push_back(guard_by_lookup());
    if (!options.has_only_recorded_ranges())
      rules = concatenated(std::move(rules), quantized_tool_rules(tool, smooth_decompositions()));
  }
  return rules;
}

Rules quantized_fallback_rules(const Target& target, const PipelineOptions& options) {
  Rules rules;
  for (const Tool& tool : target.tools) {
    if (reads_rounded_result(tool, options))
      rules = concatenated(std::move(rules), quantized_tool_rules(tool, lookup_decompositions()));
  }
  return rules;
}

Rules legalization_rules(const Target& target, bool optimizes) {
  using Kind = Violation::Kind;
  const auto violates = [&](std::vector<Kind> kinds) { return violating(target, std::move(kinds)); };
  const Pattern::Test is_illegal = violates({Kind::Operator, Kind::Type, Kind::Rank, Kind::Form});
  const auto may_canonicalize = [=](const Value& result) {
    return (optimizes || is_illegal(result)) && !disguises_constant(result);
  };
  // A RESHAPE to or from too high a rank goes away once its neighbours have been rewritten.
  const auto may_compute_in_float = [=, has_wrong_rank = violates({Kind::Rank})](const Value& result) {
    return is_illegal(result) && !(result.producer->op == Op::Reshape && has_wrong_rank(result));
  };

  // The cheapest come first.
  return all_of({
      only_where(may_canonicalize,
                 concatenated(concatenated(folding_rules(), reshape_rules()), {remove_lossless_cast()})),
      only_where(violates({Kind::Form}), constraint_workarounds(target.constraints)),
      only_where(violates({Kind::Operator}), {broadcast_by_tile(target), select_by_select_v2()}),
      only_where(violates({Kind::Rank}), concatenated(rank_patterns(target), {transpose_in_steps(target)})),
      only_where(is_illegal, concatenated({split_activation({})}, equivalent_ops())),
      only_where(violates({Kind::Type}), {compute_in_other_type(target), wrap_by_arithmetic()}),
      only_where(violates({Kind::Type, Kind::Form}), {compute_in_other_sign(target)}),
      only_where(is_illegal, concatenated(arithmetic_decompositions(),
                                          concatenated(movement_decompositions(), image_decompositions()))),
      only_where(violates({Kind::Operator, Kind::Type}), float_routes(target, Infinities::Restored)),
      only_where(violates({Kind::Operator, Kind::Type}), integer_decompositions(target)),
      only_where(violates({Kind::Type}), {move_in_pieces()}),
      only_where(may_compute_in_float, {compute_in_float()}),
      limit_rules(target),
  });
}

Rules cpu_rules(const Target& target) {
  if (!target.cpu_runtime) return {};
  const auto is_on_cpu = [shared = std::make_shared<const Target>(target)](const Value& result) {
    return !cpu_reason(*shared, *result.producer).empty();
  };
  return only_where(is_on_cpu, legalization_rules(*target.cpu_runtime, false));
}

Rules float_remainder_rules(const Target& target) {
  return only_where(violating(target, {Violation::Kind::Type}), arithmetic_decompositions());
}

Rules factoring_rules(const Target& target) {
  return only_where(violating(target, {Violation::Kind::Dimension}), factoring_patterns(target));
}

Rules tiling_rules(const Target& target) {
  return only_where(violating(target, {Violation::Kind::Dimension}), all_of({tiling_patterns(target),
                                                                             {split_activation({})},
                                                                             equivalent_ops(),
                                                                             movement_decompositions(),
                                                                             arithmetic_decompositions(),
                                                                             image_decompositions()}));
}

}  // namespace circlet
