#include "passes/targets/legalize.h"

#include <algorithm>
#include <memory>

#include "passes/simplify/simplify.h"
#include "passes/targets/quantized.h"
#include "passes/targets/remedies.h"
#include "passes/targets/traps.h"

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

Rules trap_remedies(const Target& target) {
  Rules rules;
  for (const Trap& trap : target.traps) {
    const auto is_caught = [catches = trap.catches](const Value& result) { return catches(*result.producer); };
    if (trap.remedy) rules.push_back({std::string(trap.what), any_node(trap.ops).where(is_caught), trap.remedy});
  }
  return rules;
}

bool copy_endangered_outputs(const Target& target, Graph& graph) {
  Builder builder(graph, nullptr);
  std::vector<Output> outputs = graph.outputs();
  bool changed = false;
  for (Output& output : outputs) {
    if (!is_endangered(target, output)) continue;
    const Expr read = builder(output.value);
    builder.set_scope(output.name, output.value->producer->origins);
    output.value = builder.add(Op::Reshape, {read, sizes_of(builder, read.shape(), {read})}).value();
    changed = true;
  }
  graph.set_outputs(std::move(outputs));
  return changed;
}

}  // namespace

Pass protect_outputs(const Target& target) {
  return {"protect_outputs", [target](Graph& graph, Journal&) { return copy_endangered_outputs(target, graph); }};
}

Stage legalize(const Target& target, bool cleans_up) {
  using Kind = Objection::Kind;
  const auto objects = [shared = std::make_shared<const Target>(target)](std::vector<Kind> kinds) {
    return [shared, kinds = std::move(kinds)](const Value& result) {
      const std::optional<Objection> found = objection(*shared, *result.producer);
      return found && std::ranges::count(kinds, found->kind) > 0;
    };
  };
  const Pattern::Test objects_at_all = objects({Kind::Operator, Kind::Type, Kind::Rank, Kind::Form});
  const auto may_tidy = [=](const Value& result) {
    return (cleans_up || objects_at_all(result)) && !disguises_constant(result);
  };

  // The cheapest come first.
  Rules rules;
  for (const Rules& family : {
           only_where(may_tidy, joined(joined(folding_rules(), reshape_rules()), {remove_lossless_cast()})),
           only_where(objects({Kind::Form}), trap_remedies(target)),
           only_where(objects({Kind::Rank}), joined(rank_remedies(target), {transpose_in_steps(target)})),
           only_where(objects_at_all, joined({split_activation({})}, synonyms())),
           only_where(objects({Kind::Type}), {compute_in_other_type(target), wrap_by_arithmetic()}),
           only_where(objects_at_all, joined(arithmetic_spellings(), joined(movement_spellings(), image_spellings()))),
           only_where(objects({Kind::Operator, Kind::Type}), integer_spellings()),
           only_where(objects({Kind::Type}), {move_in_pieces()}),
           only_where(objects_at_all, {compute_on_real_numbers()}),
       }) {
    rules = joined(std::move(rules), family);
  }
  Stage stage{rewriting("cast_before_moving", {cast_before_moving(target)}), rewriting("legalize", std::move(rules))};
  if (cleans_up) stage.push_back(share_common_subexpressions());
  return stage;
}

Stage use_fast_forms(const Target& target) {
  if (target.fast_forms.empty()) return {};
  return joined({rewriting("use_fast_forms", target.fast_forms)}, legalize(target, true));
}

}  // namespace circlet
