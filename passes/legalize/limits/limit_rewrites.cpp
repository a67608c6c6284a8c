#include "passes/legalize/limits/limit_rewrites.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "target/legality.h"
#include "target/limits.h"

namespace circlet {
namespace {

const std::vector<LimitRewrite>& all_limit_rewrites() {
  static const std::vector<LimitRewrite> rows =
      concatenated(concatenated(reduction_limit_rewrites(), movement_limit_rewrites()), image_limit_rewrites());
  return rows;
}

bool addresses(const LimitRewrite& row, Op op, std::string_view measure) {
  return std::ranges::count(row.ops, op) > 0 && std::ranges::count(row.measures, measure) > 0;
}

bool is_cpu_operator(const Target& target, Op op) { return std::ranges::count(target.cpu_operators, op) > 0; }

/// Whether the node is legal but for its excesses, and would leave the CPU if each were mended.
bool is_worth_rewriting(const Target& target, const Node& node, const std::vector<Excess>& excesses) {
  const std::optional<Violation> found = find_violation(target, node);
  if ((found && found->kind != Violation::Kind::Limit) || of_cpu_type(target, node)) return false;
  return std::ranges::all_of(excesses, [&](const Excess& excess) {
    const auto mends = [&](const LimitRewrite& row) { return addresses(row, node.op, excess.measure()); };
    return !std::isnan(excess.value) && std::ranges::any_of(all_limit_rewrites(), mends);
  });
}

/// Whether a node that a rewrite of `root` has added defeats its purpose. So no rewrite can repeat without end.
bool is_no_better(const Target& target, const Node& added, const Node& root, const Excess* excess) {
  if (!takes_types(target, added) || is_cpu_operator(target, added.op)) return true;
  return excess && added.op == root.op && std::ranges::any_of(find_excesses(target, added), [&](const Excess& left) {
           return left.bound == excess->bound && left.value >= excess->value;
         });
}

Rewrite within_limits(const Match& m, const LimitRewrite& row, const Target& target) {
  const Node& root = m.root();
  const std::vector<Excess> excesses = find_excesses(target, root);
  const auto found =
      std::ranges::find_if(excesses, [&](const Excess& each) { return addresses(row, root.op, each.measure()); });
  const Excess* excess = found == excesses.end() ? nullptr : &*found;
  const bool applies = is_cpu_operator(target, root.op) ? addresses(row, root.op, whole_operator) : excess != nullptr;
  if (!applies || !is_worth_rewriting(target, root, excesses)) return {};

  const Graph& graph = m.builder().graph();
  const size_t first = graph.node_count();
  const double max = excess ? std::clamp(excess->bound->max, 1.0, double{element_limit}) : 1;
  Rewrite rewrite = row.rewrite(m, {target, static_cast<int64_t>(max)});
  for (size_t id = first; id < graph.node_count(); ++id) {
    if (is_no_better(target, graph.node(id), root, excess)) return {};
  }
  return rewrite;
}

}  // namespace

Shape Allowance::dimensions_for(const Shape& shape) const {
  const Ints factors = factors_within(shape.elements().value(), target.max_dimension);
  require<Unsupported>(!factors.empty(), "{} has a prime factor above {}", shape, target.max_dimension);
  return factors;
}

Rules limit_rules(const Target& target) {
  Rules rules;
  if (target.limits.empty()) return rules;
  const auto shared = std::make_shared<const Target>(target);
  for (const LimitRewrite& row : all_limit_rewrites())
    rules.push_back(
        {row.name, m_any_op(row.ops), [shared, &row](const Match& m) { return within_limits(m, row, *shared); }});
  return rules;
}

Rule squeeze_to_scalar(const Target& target) {
  return {"squeeze_to_scalar", m_op(Op::Reshape), [target](const Match& m) -> Rewrite {
            const bool applies = m.result().rank() == 0 && !find_excesses(target, m.root()).empty();
            return applies && target.row(Op::Squeeze) ? apply(Op::Squeeze, m.input(0)) : Expr();
          }};
}

}  // namespace circlet
