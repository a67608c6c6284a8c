#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/formulas.h"
#include "passes/engine/pass.h"
#include "passes/engine/pattern.h"

namespace circlet {

/// A rule's answer: what replaces the results of the matched node, or nothing (`return {}`) if it does not apply.
struct Rewrite {
  Rewrite() = default;
  Rewrite(Expr result) : results(result ? 1 : 0, result) {}            // NOLINT(google-explicit-constructor)
  Rewrite(std::vector<Expr> results) : results(std::move(results)) {}  // NOLINT(google-explicit-constructor)

  std::vector<Expr> results;
  /// For `--explain`: what the match became or, without results, why a near miss was declined.
  std::string note;
};

inline Rewrite decline(std::string reason) {
  Rewrite rewrite;
  rewrite.note = std::move(reason);
  return rewrite;
}

/// `rewrite` builds the replacement beside the matched nodes and edits nothing. What it built is discarded if it
/// declines or throws Unsupported.
struct Rule {
  std::string name;
  Pattern pattern;
  std::function<Rewrite(const Match&)> rewrite;
};

using Rules = std::vector<Rule>;

/// The pass that applies `rules`, the first that fits each node, until none fits. It checks the type of each
/// replacement, hands on names and origins, and erases what died. Inner values with other users survive.
/// A node that is not pure is offered only to a rule whose pattern names its operator.
Pass rewriting(std::string name, Rules rules);

}  // namespace circlet
