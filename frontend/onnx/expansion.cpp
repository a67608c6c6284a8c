#include "frontend/onnx/expansion.h"

namespace circlet::from_onnx {
namespace {

class ExpansionCounter {
 public:
  explicit ExpansionCounter(const SourceModel& model) : model_(model) {}

  /// What lies too deep, or calls itself, counts as nothing: inlining soon reports that error.
  double nodes_in(const SourceNode& node, int depth = 0) {
    std::vector<const SourceGraph*> bodies = node.subgraphs();
    if (const auto called = model_.functions.find(node.op); called != model_.functions.end()) {
      bodies.push_back(&called->second.body);
    }
    double count = 1;
    for (const SourceGraph* body : bodies) {
      const auto [entry, is_new] = counts_.try_emplace(body, 0);
      if (is_new && depth < max_scope_depth) {
        double inside = 0;
        for (const SourceNode& inner : body->nodes) inside += nodes_in(inner, depth + 1);
        entry->second = inside;
      }
      count += entry->second;
    }
    return count;
  }

 private:
  const SourceModel& model_;
  std::map<const SourceGraph*, double> counts_;
};

}  // namespace

void require_bounded_expansion(const SourceModel& model) {
  ExpansionCounter counter(model);
  for (const SourceNode& node : model.graph.nodes) {
    if (counter.nodes_in(node) <= max_inlined_nodes) continue;
    fail<Unsupported>("{}: inlining makes more than {} nodes", describe(node), max_inlined_nodes);
  }
}

}  // namespace circlet::from_onnx
