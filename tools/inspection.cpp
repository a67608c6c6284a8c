#include "tools/inspection.h"

#include <algorithm>

#include "ir/text.h"
#include "passes/norms/plan.h"
#include "passes/optimize.h"

namespace circlet {
namespace {

using NormCounts = std::map<std::pair<NormKind, std::string>, int64_t>;

NormKind kind_in_file(const Node& node) {
  switch (node.op) {
    case Op::InstanceNorm: return NormKind::Instance;
    case Op::RmsNorm: return NormKind::Rms;
    case Op::LayerNorm: return NormKind::Layer;
    case Op::GroupNorm: return NormKind::Group;
    case Op::MeanVarianceNorm: return NormKind::MeanVariance;
    default: return NormPlan({}).choose(node).kind;
  }
}

std::vector<Inspection::Norms> norms_in(const Model& model) {
  NormCounts counts;
  const auto count = [&](const Model& holder, bool spelled_out) {
    for (const Graph& graph : holder.graphs) {
      for (const Node* node : graph.nodes()) {
        if (!has(node->op, Trait::Normalizes) || (node->op == Op::Norm) != spelled_out) continue;
        ++counts[{kind_in_file(*node), spelled_out ? "primitives" : op_name(*node)}];
      }
    }
  };
  count(model, false);
  Model recognized = model.clone();
  recognize_norms(recognized);
  count(recognized, true);
  std::vector<Inspection::Norms> norms;
  for (const auto& [key, number] : counts) norms.push_back({key.first, key.second, number});
  return norms;
}

std::string port_lines(std::string_view side, const std::vector<Inspection::Port>& ports) {
  std::string lines;
  for (const auto& [name, type] : ports) lines += fmt::format("{:<7}{}  {}\n", side, quote(name), type);
  return lines;
}

/// The most frequent first.
std::string operator_lines(const OperatorCounts& counts) {
  std::vector<std::pair<int64_t, std::string>> rows;
  for (const auto& [name, count] : counts) rows.emplace_back(-count, name);
  std::ranges::sort(rows);
  std::string lines;
  for (const auto& [negated, name] : rows) lines += fmt::format("{:>9}  {}\n", with_commas(-negated), name_text(name));
  return lines;
}

}  // namespace

Inspection inspect(const Model& model) {
  Inspection inspection{.graphs = std::ssize(model.graphs), .census = census_of(model), .norms = norms_in(model)};
  for (const Value* input : model.main().inputs()) inspection.inputs.push_back({input->name, input->type});
  for (const auto& [name, value] : model.main().outputs()) inspection.outputs.push_back({name, value->type});
  return inspection;
}

std::string inspection_text(const Inspection& inspection) {
  const Census& census = inspection.census;
  std::string text = port_lines("input", inspection.inputs) + port_lines("output", inspection.outputs) + '\n';
  for (const Figure& figure : all_figures) text += fmt::format("{:<27}{}\n", figure.label, census.*figure.count);
  text += fmt::format("\noperators: {}{}\n{}", with_commas(total_of(census.operators)),
                      inspection.graphs > 1 ? fmt::format(" in {} graphs", inspection.graphs) : "",
                      operator_lines(census.operators));
  text += inspection.norms.empty() ? "\nnorms: none\n" : "\nnorms:\n";
  for (const auto& [kind, form, count] : inspection.norms) {
    text += fmt::format("{:>9}  {} as {}\n", with_commas(count), kind, form);
  }
  return text;
}

}  // namespace circlet
