// Runs just the rewrites that some of ONE's flags ask for.
#include <algorithm>

#include "passes/one_compat/flags.h"
#include "passes/simplify/simplify.h"

namespace circlet {
namespace {

bool is_among(const std::vector<Op>& ops, const Node* node) { return node && std::ranges::count(ops, node->op) > 0; }

bool covers(const RuleFilter& filter, const Node& node) {
  const auto is_wanted = [&](const Value* input) { return input && is_among(filter.after, input->producer); };
  return (filter.at.empty() || is_among(filter.at, &node)) &&
         (filter.after.empty() || std::ranges::any_of(node.inputs, is_wanted));
}

const OneFlag& one_flag_named(const std::string& name) {
  const auto flag = std::ranges::find(one_flags(), name, &OneFlag::name);
  require<UsageError>(flag != one_flags().end(), "there is no flag --{}", name);
  return *flag;
}

std::vector<RuleFilter> filters_of(const PipelineOptions& options) {
  std::vector<RuleFilter> filters;
  for (const std::string& name : options.one_flags)
    filters = concatenated(std::move(filters), one_flag_named(name).filters);
  return filters;
}

}  // namespace

void require_one_flags_supported(const PipelineOptions& options, const Model& model) {
  for (const std::string& name : options.one_flags) {
    const OneFlag& flag = one_flag_named(name);
    require<Unsupported>(!flag.would_touch || std::ranges::none_of(model.graphs, flag.would_touch),
                         "--{} would change this model, but is not implemented: {}", flag.name, flag.text);
  }
}

Rules selected_rules(const PipelineOptions& options, const Rules& rules) {
  const std::vector<RuleFilter> filters = filters_of(options);
  Rules selected;
  for (const Rule& rule : rules) {
    for (const RuleFilter& filter : filters) {
      if (filter.name != rule.name) continue;
      selected.push_back({rule.name, rule.pattern, [filter, rewrite = rule.rewrite](const Match& m) {
                            return covers(filter, m.root()) ? rewrite(m) : Rewrite();
                          }});
    }
  }
  return selected;
}

bool selects(const PipelineOptions& options, std::string_view name) {
  return std::ranges::any_of(filters_of(options),
                             [&](const RuleFilter& filter) { return name.empty() || filter.name == name; });
}

// Most rules see only nodes without a fused activation. So when they are done, the activations are split off for
// another try, and just those that were split are put back.
GraphPass pattern_pass_under_activations(Rules rules) {
  return [rewrite = pattern_pass(std::move(rules))](Graph& graph, PassContext& context) {
    if (rewrite(graph, context)) return true;
    const std::vector<Op> ops = ops_with(Trait::Activates);
    Graph original = std::exchange(graph, graph.clone());
    const size_t first = graph.node_count();
    pattern_pass({split_activation(ops)})(graph, context);
    const size_t last = graph.node_count();
    if (!rewrite(graph, context)) {
      graph = std::move(original);
      return false;
    }
    const Rule fuse = fuse_activation(ops);
    const auto put_back = [&](const Match& m) {
      return first <= m.root().id && m.root().id < last ? fuse.rewrite(m) : Rewrite();
    };
    pattern_pass({{fuse.name, fuse.pattern, put_back}})(graph, context);
    return true;
  };
}

}  // namespace circlet
