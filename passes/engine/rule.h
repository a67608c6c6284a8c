#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/build/op_builders.h"
#include "passes/engine/pass.h"
#include "passes/engine/pattern.h"

namespace circlet {

/// A rule's answer: what replaces the results of the matched node, or nothing (`return {}`) if it does not apply.
struct Rewrite {
  Rewrite() = default;
  Rewrite(Expr result) : results(result ? 1 : 0, result) {}            // NOLINT(google-explicit-constructor)
  Rewrite(std::vector<Expr> results) : results(std::move(results)) {}  // NOLINT(google-explicit-constructor)

  std::vector<Expr> results;
  /// For `--explain`. The driver fills in its origins.
  std::optional<Remark> remark;
};

/// The answer for a near miss, which `--explain` should name.
inline Rewrite decline(std::string reason) {
  Rewrite rewrite;
  rewrite.remark = {Remark::Kind::Declined, {}, std::move(reason)};
  return rewrite;
}

/// `rewrite` builds the replacement beside the matched nodes and edits nothing. If it declines or throws Unsupported,
/// what it built is removed again.
struct Rule {
  std::string name;
  Pattern pattern;
  std::function<Rewrite(const Match&)> rewrite;
};

using Rules = std::vector<Rule>;

/// The greedy driver: it applies the first of `rules` that fits each node, until none fits. It checks the type of
/// each replacement, hands on names and origins, and erases what died. Inner values with other users survive.
/// A node that is not pure is offered only to a rule whose pattern names its operator.
GraphPass pattern_pass(Rules rules);

Rules all_of(std::initializer_list<Rules> families);

}  // namespace circlet
