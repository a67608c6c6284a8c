#include <algorithm>

#include "passes/simplify/simplify.h"

namespace circlet {
namespace {

bool may_fold(const Value& result) {
  const Node& node = *result.producer;
  const auto is_known = [](const Value* input) { return !input || input->constant; };
  if (!info(node.op).infer || (node.is_quantized() && !is_unfused(node))) return false;
  return (result.symbolic && result.symbolic->is_static()) || std::ranges::all_of(node.inputs, is_known);
}

/// The builder folds whatever it can, so building the node again is enough.
Rewrite fold_constants(const Match& m) {
  const std::vector<Expr> results = m.builder().add_many(m.root().op, m.inputs(), m.root().attributes);
  if (results[0].is_constant()) return results;
  return decline(
      fmt::format("to fold {} into {}: that would take too much space or time", m.root().op, m.result().type()));
}

}  // namespace

Rules folding_rules() { return {{"fold_constants", m_any_op().where(may_fold), fold_constants}}; }

}  // namespace circlet
