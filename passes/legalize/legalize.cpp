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

}  // namespace

Rules legalization_rules(const Target& target, bool optimizes) {
  using Kind = Violation::Kind;
  const auto violates = [shared = std::make_shared<const Target>(target)](std::vector<Kind> kinds) {
    return [shared, kinds = std::move(kinds)](const Value& result) {
      const std::optional<Violation> found = find_violation(*shared, *result.producer);
      return found && std::ranges::count(kinds, found->kind) > 0;
    };
  };
  const Pattern::Test is_illegal = violates({Kind::Operator, Kind::Type, Kind::Rank, Kind::Form});
  const auto may_canonicalize = [=](const Value& result) {
    return (optimizes || is_illegal(result)) && !disguises_constant(result);
  };

  // The cheapest come first.
  return all_of({
      only_where(may_canonicalize,
                 concatenated(concatenated(folding_rules(), reshape_rules()), {remove_lossless_cast()})),
      only_where(violates({Kind::Form}), constraint_workarounds(target)),
      only_where(violates({Kind::Rank}), concatenated(rank_patterns(target), {transpose_in_steps(target)})),
      only_where(is_illegal, concatenated({split_activation({})}, equivalent_ops())),
      only_where(violates({Kind::Type}), {compute_in_other_type(target), wrap_by_arithmetic()}),
      only_where(is_illegal, concatenated(arithmetic_decompositions(),
                                          concatenated(movement_decompositions(), image_decompositions()))),
      only_where(violates({Kind::Operator, Kind::Type}), integer_decompositions()),
      only_where(violates({Kind::Type}), {move_in_pieces()}),
      only_where(is_illegal, {compute_in_float()}),
  });
}

}  // namespace circlet
