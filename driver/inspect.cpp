#include "driver/inspect.h"

#include "backend/write.h"
#include "frontend/read.h"
#include "passes/norms/plan.h"
#include "passes/pipelines.h"
#include "support/file_format.h"
#include "target/legality.h"

namespace circlet::driver {
namespace {

using NormCounts = std::map<std::pair<NormKind, std::string>, int64_t>;

NormKind kind_in_file(const Node& node, const NormPlan& plan) {
  switch (node.op) {
    case Op::InstanceNorm: return NormKind::Instance;
    case Op::RmsNorm: return NormKind::Rms;
    case Op::LayerNorm: return NormKind::Layer;
    case Op::GroupNorm: return NormKind::Group;
    case Op::MeanVarianceNorm: return NormKind::MeanVariance;
    default: return plan.choose(node).kind;
  }
}

std::vector<Inspection::Norms> norms_in(const Model& model) {
  const NormPlan plan{PassContext()};
  NormCounts counts;
  const auto count = [&](const Model& holder, bool is_decomposed) {
    for (const Graph& graph : holder.graphs) {
      for (const Node* node : graph.nodes()) {
        if (!has(node->op, Trait::Normalizes) || (node->op == Op::Norm) != is_decomposed) continue;
        ++counts[{kind_in_file(*node, plan), is_decomposed ? "primitives" : op_name(*node)}];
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

Inspection summarize(const Model& model, const Target* target) {
  Inspection inspection{described_ports(model.main(), PortKind::Input), described_ports(model.main(), PortKind::Output),
                        std::ssize(model.graphs), statistics_of(model), norms_in(model)};
  if (target) inspection.cycles = estimate_cycles(*target, model.main());
  return inspection;
}

std::vector<std::string> check(const Target& target, const Model& model) {
  std::vector<std::string> blockers = find_blockers(target, model);
  if (!target.takes_large_files && plain_circle_size(model) > largest_flatbuffer)
    blockers.emplace_back("the file: the target reads none above 2 GiB");
  return blockers;
}

Embedding embedding_of(const ModelSource& source, const Graph& graph, const CircleListing& listing, const Host& host) {
  Embedding embedding{source.name, source.open(), described_ports(graph, PortKind::Input),
                      described_ports(graph, PortKind::Output)};
  for (const CircleListing::Operator& each : listing.operators) embedding.operators.insert(each.name);
  if (!looks_like(embedding.file.bytes(), Format::Tflite)) host.notify("TFLite Micro does not read a Circle file");
  return embedding;
}

}  // namespace

std::vector<Inspection::Port> described_ports(const Graph& graph, PortKind kind) {
  std::vector<Inspection::Port> ports;
  for (const auto& [name, value] : ports_of(graph, kind)) ports.push_back({name, value->type});
  return ports;
}

InspectResult inspect(const ModelSource& source, const InspectOptions& options, const Host& host) {
  validate(options);
  if (options.lists()) return {.listing = list_circle(source)};
  const AnonymousDimScope scope;
  Model model = read_circle(source, options.import.notifying(host));
  if (options.c_header) return {.embedding = embedding_of(source, model.main(), list_circle(source), host)};
  return in_context(source.name, [&]() -> InspectResult {
    if (options.graph) return {.model = std::move(model)};
    if (options.check) return {.blockers = check(*options.target, model)};
    return {.summary = summarize(model, options.target.get())};
  });
}

}  // namespace circlet::driver
