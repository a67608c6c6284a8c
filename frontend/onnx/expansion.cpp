#include "frontend/onnx/expansion.h"

namespace circlet::from_onnx {
namespace {

/// What lies too deep, or calls itself, counts as nothing: inlining soon reports that error.
double nodes_in(const SourceNode& node, const SourceModel& model, std::map<const SourceGraph*, double>& counts,
                int depth = 0) {
  std::vector<const SourceGraph*> bodies = node.subgraphs();
  if (const auto called = model.functions.find(node.op); called != model.functions.end()) {
    bodies.push_back(&called->second.body);
  }
  double count = 1;
  for (const SourceGraph* body : bodies) {
    const auto [entry, is_new] = counts.try_emplace(body, 0);
    if (is_new && depth < max_scope_depth) {
      double inside = 0;
      for (const SourceNode& inner : body->nodes) inside += nodes_in(inner, model, counts, depth + 1);
      entry->second = inside;
    }
    count += entry->second;
  }
  return count;
}

}  // namespace

void require_bounded_expansion(const SourceModel& model) {
  std::map<const SourceGraph*, double> counts;
  for (const SourceNode& node : model.graph.nodes) {
    if (nodes_in(node, model, counts) <= max_inlined_nodes) continue;
    fail<Unsupported>("{}: inlining makes more than {} nodes", describe(node), max_inlined_nodes);
  }
}

}  // namespace circlet::from_onnx
