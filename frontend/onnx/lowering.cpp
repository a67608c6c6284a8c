#include "frontend/onnx/lowering.h"

#include <array>

#include "frontend/onnx/scope.h"

namespace circlet::from_onnx {
namespace {

// clang-format off
constexpr std::array families{
    activation_lowerings,
    arithmetic_lowerings,
    attention_lowerings,
    constant_lowerings,
    control_flow_lowerings,
    convolution_lowerings,
    detection_lowerings,
    fused_lowerings,
    indexing_lowerings,
    logic_lowerings,
    loss_lowerings,
    matrix_lowerings,
    normalization_lowerings,
    pool_lowerings,
    quantized_lowerings,
    random_lowerings,
    recurrent_lowerings,
    reduction_lowerings,
    region_lowerings,
    reshaping_lowerings,
    resizing_lowerings,
    scatter_lowerings,
    search_lowerings,
    sequence_lowerings,
    signal_lowerings,
    slicing_lowerings,
    transcendental_lowerings,
    transformer_lowerings,
};
// clang-format on

}  // namespace

std::vector<Expr> Lowering::operator()(Call& call) const {
  return std::visit([&](auto lower) { return std::vector<Expr>{lower(call)}; }, function);
}

const std::map<std::string_view, Lowering>& all_lowerings() {
  static const auto by_name = [] {
    std::map<std::string_view, Lowering> index;
    for (const auto family : families) {
      for (const Lowering& row : family()) require(index.emplace(row.op, row).second, "{} has two lowerings", row.op);
    }
    return index;
  }();
  return by_name;
}

const Lowering* find_lowering(std::string_view op) {
  const auto entry = all_lowerings().find(op);
  return entry == all_lowerings().end() ? nullptr : &entry->second;
}

void require_lowerings(const SourceModel& model, const Schedule& main, const ImportOptions& options) {
  std::map<std::string_view, std::vector<const SourceNode*>> missing;
  std::set<std::string_view> called;
  std::vector<const SourceGraph*> graphs{&model.graph};
  for (size_t i = 0; i < graphs.size(); ++i) {
    for (const SourceNode* node : i == 0 ? main.nodes : needed_nodes(*graphs[i])) {
      if (is_preserved(*node, options)) continue;
      graphs = concatenated(std::move(graphs), node->subgraphs());
      if (const auto function = model.functions.find(node->op); function != model.functions.end()) {
        if (called.insert(node->op).second) graphs.push_back(&function->second.body);
      } else if (!find_lowering(node->op)) {
        missing[node->op].push_back(node);
      }
    }
  }
  if (missing.empty()) return;
  std::string list;
  for (const auto& [op, nodes] : missing) {
    list += fmt::format("\n  {}: {} {}", describe(*nodes[0]), nodes.size(), nodes.size() == 1 ? "node" : "such nodes");
  }
  fail<Unsupported>("{} not supported:{}", missing.size() == 1 ? "this operator is" : "these operators are", list);
}

}  // namespace circlet::from_onnx
