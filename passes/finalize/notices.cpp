#include "passes/finalize/notices.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/text/printer.h"
#include "target/legality.h"

namespace circlet {
namespace {

bool reads_extreme_constant(const Node& node) {
  // Weights and embedding tables are not worth reading.
  if (!node.is_pure() || weights_spec(node.op) || node.op == Op::BatchMatMul || node.op == Op::Gather) return false;
  const auto is_extreme = [&](float x) {
    // The quantizer knows this one as the padding of a MAX_POOL_2D.
    if (node.op == Op::PadV2 && x == std::numeric_limits<float>::lowest()) return false;
    return std::abs(x) >= std::numeric_limits<float>::max();
  };
  return std::ranges::any_of(node.inputs, [&](const Value* input) {
    if (!input || !input->constant || input->type.dtype != DType::F32 || !input->is_modeled()) return false;
    const Tensor tensor = input->constant->load();
    return std::ranges::any_of(tensor.as<const float>(), is_extreme);
  });
}

}  // namespace

void notify_of(PassContext& context, const std::vector<const Node*>& nodes, std::string_view text) {
  context.notify(fmt::format("{}: {}", describe(nodes), text));
}

std::string counts_text(const std::map<std::string, int64_t>& counts) {
  std::string text;
  for (const auto& [name, count] : counts) text += fmt::format("{}{} {}", text.empty() ? "" : ", ", count, name);
  return text;
}

bool report_fallbacks(Model& model, PassContext& context) {
  std::vector<Objection> objections;
  for (const Tool& tool : context.target().tools) {
    // A quantized model may have dozens of causes, and they all have one remedy.
    std::map<std::string, int64_t> counts;
    for (const Objection& each : find_fallbacks(tool, model)) {
      if (tool.reads != QuantizedPart::Nothing || each.node->is_quantized()) {
        ++counts[name_text(op_name(*each.node))];
      } else {
        objections.push_back(each);
      }
    }
    if (counts.empty()) continue;
    context.notify(fmt::format("{} does not take these operators of the quantized model: {}{}{}", tool.name,
                               counts_text(counts), tool.advice.empty() ? "" : ". ", tool.advice));
  }
  if (!context.options().names_a_norm_form())
    objections = concatenated(std::move(objections), find_unrunnable_norms(context.target(), model));
  for (const std::string& line : summarized(objections)) context.notify(line);
  return false;
}

bool report_extreme_constants(Model& model, PassContext& context) {
  std::vector<const Node*> readers;
  for (const Graph& graph : model.graphs) {
    std::ranges::copy_if(graph.nodes(), std::back_inserter(readers),
                         [](const Node* node) { return reads_extreme_constant(*node); });
  }
  if (readers.empty()) return false;
  notify_of(context, readers,
            "ONE's quantizer cannot handle a constant that is infinite or the largest float: "
            "--mask_value -100 replaces those that only mask a softmax");
  return false;
}

}  // namespace circlet
