#include "passes/legalize/advice.h"

#include <algorithm>
#include <ranges>

#include "passes/legalize/patterns.h"
#include "support/text.h"
#include "target/legality.h"

namespace circlet {

Advice::Advice(const Model& source) {
  for (const Graph& graph : source.graphs) {
    for (const Node* node : graph.nodes()) {
      if (node->op == Op::NonMaxSuppression && !node->origins.empty()) detection_inputs_[node->origins.back()];
    }
  }
  if (detection_inputs_.empty()) return;
  for (const Node* node : source.main().nodes()) {
    const auto found = node->origins.empty() ? detection_inputs_.end() : detection_inputs_.find(node->origins.back());
    if (found == detection_inputs_.end()) continue;
    for (const Value* input : node->inputs) {
      const bool enters = input && !input->constant && is_float(input->type.dtype) &&
                          (!input->producer || input->producer->origins != node->origins);
      if (enters && std::ranges::count(found->second, input->name) == 0) found->second.push_back(input->name);
    }
  }
}

std::string Advice::operator()(const Target& target, const Node& node, const Remarks& remarks) const {
  if (has(node.op, Trait::Random)) return ": --random_inputs makes its noise an input";
  for (const std::string& origin : node.origins) {
    const auto found = detection_inputs_.find(origin);
    if (found == detection_inputs_.end() || found->second.empty()) continue;
    const bool is_dynamic = find_violation(target, node).value_or(Violation()).kind == Violation::Kind::DynamicShape;
    return fmt::format(": {}--outputs {} cuts the model before it",
                       is_dynamic ? "--max_detections 100 pads the result, and " : "",
                       shell_word(fmt::format("{}", fmt::join(found->second, ","))));
  }
  for (const Remark& remark : std::views::reverse(remarks)) {
    const bool is_about_it =
        remark.kind == Remark::Kind::Declined && !node.origins.empty() && remark.origins == node.origins;
    if (is_about_it && remark.text.starts_with(lowercase(op_name(node)) + "_"))
      return fmt::format(" ({})", remark.text);
  }
  return missing_routes(target, node);
}

}  // namespace circlet
