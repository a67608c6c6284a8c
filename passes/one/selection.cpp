#include <algorithm>

#include "passes/one/flags.h"
#include "passes/one/rules.h"
#include "passes/simplify/simplify.h"
#include "passes/simplify/weights.h"

namespace circlet {
namespace {

bool is_among(const std::vector<Op>& ops, const Node* node) { return node && std::ranges::count(ops, node->op) > 0; }

bool covers(const Job& job, const Node& node) {
  const auto is_wanted = [&](const Value* input) { return input && is_among(job.after, input->producer); };
  return (job.at.empty() || is_among(job.at, &node)) &&
         (job.after.empty() || std::ranges::any_of(node.inputs, is_wanted));
}

/// Those of `families` that the jobs name, each narrowed to what they cover.
Rules chosen(const std::vector<Job>& jobs, std::initializer_list<Rules> families) {
  Rules rules;
  for (const Rules& family : families) {
    for (const Rule& rule : family) {
      for (const Job& job : jobs) {
        if (job.name != rule.name) continue;
        rules.push_back({rule.name, rule.pattern, [job, rewrite = rule.rewrite](const Match& m) {
                           return covers(job, m.root()) ? rewrite(m) : Rewrite();
                         }});
      }
    }
  }
  return rules;
}

/// Most rules see only nodes without a fused activation. So when they are done, this pass splits those off for
/// another try, and puts back just the ones that it split.
Pass rewriting_under_activations(const std::string& name, Rules rules) {
  return {name, [rewrite = rewriting(name, std::move(rules))](Graph& graph, Journal& journal) {
            Journal repeated;
            if (rewrite.run(graph, repeated)) return true;
            const std::vector<Op> ops = ops_with(Trait::Activates);
            Graph trial = graph.clone();
            const size_t first = trial.node_count();
            rewriting("split", {split_activation(ops)}).run(trial, journal);
            const size_t last = trial.node_count();
            if (!rewrite.run(trial, journal)) return false;
            const Rule fuse = fuse_activation(ops);
            const auto put_back = [&](const Match& m) {
              return first <= m.root().id && m.root().id < last ? fuse.rewrite(m) : Rewrite();
            };
            rewriting("fuse", {{fuse.name, fuse.pattern, put_back}}).run(trial, journal);
            graph = std::move(trial);
            return true;
          }};
}

}  // namespace

OneSelection::OneSelection(const std::set<std::string>& names) {
  for (const std::string& name : names) {
    const auto flag = std::ranges::find(one_flags(), name, &OneFlag::name);
    require(flag != one_flags().end(), "there is no flag --{}", name);
    flags_.push_back(&*flag);
    jobs_ = joined(std::move(jobs_), flag->jobs);
  }
}

void OneSelection::check(const Model& model) const {
  for (const OneFlag* flag : flags_) {
    require<Unsupported>(!flag->would_touch || std::ranges::none_of(model.graphs, flag->would_touch),
                         "--{} would change this model, but is not implemented: {}", flag->name, flag->text);
  }
}

Stage OneSelection::opening() const {
  const Rules rules = chosen(jobs_, {resolving_rules()});
  return rules.empty() ? Stage() : Stage{rewriting("resolve", rules)};
}

std::vector<Stage> OneSelection::closing() const {
  if (jobs_.empty()) return {};
  const Rules simplifying =
      chosen(jobs_, {resolving_rules(), folding_rules(), reshape_rules(), indexing_rules(), arithmetic_rules(),
                     reduction_rules(), gelu_rules(), rectifier_rules(), padding_rules(), weight_rules(), idiom_rules(),
                     detour_rules(), moving_rules()});
  Stage simplify{{"erase_unused", [](Graph& graph, Journal&) { return graph.erase_unused(); }},
                 rewriting_under_activations("simplify_as_asked", simplifying)};
  for (const Pass& pass : {share_constants(), share_common_subexpressions()}) {
    if (std::ranges::count(jobs_, pass.name, &Job::name) > 0) simplify.push_back(pass);
  }
  const Pass respell = rewriting_under_activations("respell", chosen(jobs_, {respelling_rules()}));
  const Pass fuse = rewriting("fuse_activations", chosen(jobs_, {{fuse_activation(ops_with(Trait::Activates))}}));
  // The first round gives layers their scales and shifts while those are still what they were.
  return {simplify, joined(simplify, {respell}), {fuse}};
}

}  // namespace circlet
