#include <algorithm>

#include "target/legality.h"
#include "target/one_imports.h"

namespace circlet {
namespace {

struct MissingKernel {
  /// Empty for all targets.
  std::string_view target;
  std::vector<Op> ops;
  /// Completes "the target has no kernel for ...".
  std::string_view what;
  bool (*concerns)(const Node& node, const Type& input) = [](const Node&, const Type&) { return true; };
};

std::vector<MissingKernel> missing_kernels() {
  using enum Op;
  return {
      {"", {LayerNorm, GroupNorm, MeanVarianceNorm}, "this CUSTOM operator: lower it with circle2circle --target"},
      {"",
       {InstanceNorm, RmsNorm},
       "it on this type",
       [](const Node&, const Type& x) { return x.dtype != DType::F32 && !x.quantization; }},
      {"",
       {RmsNorm},
       "it at a rank other than 3 or 4",
       [](const Node&, const Type& x) { return x.shape.rank() != 3 && x.shape.rank() != 4; }},
      {"npu", {InstanceNorm}, "it at rank 3", [](const Node&, const Type& x) { return x.shape.rank() == 3; }},
      {"onert", {InstanceNorm}, "this operator"},
      {"onert", {RmsNorm}, "it on a quantized type", [](const Node& node, const Type&) { return node.is_quantized(); }},
      {"onert",
       {RmsNorm},
       "it with a dynamic dimension",
       [](const Node&, const Type& x) { return !x.shape.is_static(); }},
      {"onert",
       {RmsNorm},
       "an epsilon of 0, which it reads as 1e-6",
       [](const Node& node, const Type&) { return node.attributes[attr::epsilon] == 0; }},
  };
}

}  // namespace

std::vector<std::string> find_blockers(const Target& target, const Model& model) {
  std::vector<MissingKernel> rows = missing_kernels();
  std::erase_if(rows, [&](const MissingKernel& row) { return !row.target.empty() && row.target != target.name; });
  std::vector<std::string> lines = find_violations(target, model);
  for (const auto& [node, reason] : find_gaps(target, model)) {
    lines.push_back(fmt::format("{}: {}", describe(*node), reason));
  }
  for (const Graph& graph : model.graphs) {
    for (const Node* node : graph.nodes()) {
      const auto add = [&](std::string_view what) {
        lines.push_back(fmt::format("{}: the target has no kernel for {}", describe(*node), what));
      };
      if (target.takes_opaque && node->is_opaque_custom()) add("this CUSTOM operator");
      for (const MissingKernel& row : rows) {
        if (std::ranges::count(row.ops, node->op) > 0 && row.concerns(*node, node->inputs[0]->type)) add(row.what);
      }
    }
  }
  return lines;
}

}  // namespace circlet
