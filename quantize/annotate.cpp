#include "quantize/annotate.h"

#include "ir/build/ports.h"
#include "ir/metadata/encoder.h"
#include "ir/metadata/signatures.h"

namespace circlet::quantizer {
namespace {

/// It then needs a QUANTIZE anyway, and keeps more digits in a range of its own.
bool is_widened_to_be_joined(const Value& part, const Node& user, const Precisions& precisions) {
  return user.op == Op::Concatenation && precisions.of(&user) == DType::I16 &&
         bit_width(precisions.of(part.producer)) == 8;
}

/// Each scale of a layer's input needs a copy of its bias. For the many steps of an unrolled recurrent layer, those
/// would outweigh the weights, so its inputs get one range.
void join_inputs_of_steps(const Graph& graph, ScaleGroups& groups) {
  constexpr int64_t min_steps = 8, bytes_of_a_bias = 16;
  std::map<const Value*, std::vector<const Value*>> inputs;
  for (const Node* node : graph.nodes()) {
    if (node->op == Op::FullyConnected && node->inputs[1]->constant && !node->inputs[0]->constant)
      inputs[node->inputs[1]].push_back(node->inputs[0]);
  }
  for (const auto& [weights, steps] : inputs) {
    const int64_t count = std::ssize(steps);
    if (count < min_steps || 2 * count * bytes_of_a_bias < weights->constant->extents().back()) continue;
    for (const Value* step : steps) groups.join(step->name, steps[0]->name);
  }
}

void tie_states(const Model& model, ScaleGroups& groups) {
  for (const State& state : states_of(model).pairs) {
    for (const size_t entry : entry_graphs(model)) {
      const Value *given = output_named(model.graphs[entry], state.output),
                  *taken = input_named(model.graphs[entry], state.input);
      if (given && taken && given->type.dtype == DType::F32) groups.tie(given->name, taken->name);
    }
  }
  if (const std::optional<size_t> encoder = encoder_graph(model)) {
    for (const State& result : encoder_results(model)) {
      const Value* given = output_named(model.graphs[*encoder], result.output);
      if (given->type.dtype == DType::F32) groups.tie(given->name, result.input);
    }
  }
}

}  // namespace

void keep_names_unique(Model& model) {
  const auto taken = std::make_shared<TakenNames>();
  for (const Graph& graph : model.graphs) {
    for (const Value* input : graph.inputs()) taken->try_emplace(input->name);
  }
  for (Graph& graph : model.graphs) graph.keep_names_unique(taken);
}

std::vector<const Value*> computed_values(const Graph& graph) {
  std::vector<const Value*> values = graph.inputs();
  for (const Node* node : graph.nodes()) values = concatenated(std::move(values), node->outputs);
  return values;
}

bool holds_tokens(const Value& value, const States& states) {
  const Value* source = &value;
  while (source->producer && (source->producer->op == Op::Cast || source->producer->op == Op::Reshape))
    source = source->producer->inputs[0];
  return states.is_decoder() && !source->producer && !source->constant && source->name == states.tokens;
}

void ScaleGroups::cover(const std::string& part, const std::string& whole) {
  covered_.insert(part);
  join(part, whole);
}

void ScaleGroups::tie(const std::string& port, const std::string& other) {
  tied_.insert({port, other});
  join(port, other);
}

std::string ScaleGroups::group_of(std::string tensor) const {
  while (parents_.contains(tensor)) tensor = parents_.at(tensor);
  return tensor;
}

void ScaleGroups::join(const std::string& a, const std::string& b) {
  std::string low = group_of(a), high = group_of(b);
  if (low == high) return;
  if (heights_[low] > heights_[high]) std::swap(low, high);
  parents_[low] = high;
  heights_[high] = std::max(heights_[high], heights_[low] + 1);
}

ScaleGroups annotate(const Model& model, const Precisions& precisions) {
  // Several tensors have one name only if they are inputs, and those may have different users.
  std::map<std::string, int64_t> namesakes;
  for (const Graph& graph : model.graphs) {
    for (const Value* input : graph.inputs()) ++namesakes[input->name];
  }
  ScaleGroups groups;
  for (const Graph& graph : model.graphs) {
    for (const Value* value : computed_values(graph)) {
      const Node* user = value->has_one_use() && namesakes[value->name] <= 1 ? value->uses[0].node : nullptr;
      if (user && value->type.dtype == DType::F32 && selects(user->op) && user->outputs.size() == 1 &&
          !is_widened_to_be_joined(*value, *user, precisions))
        groups.cover(value->name, user->output()->name);
    }
    join_inputs_of_steps(graph, groups);
  }
  for (const PortKind kind : {PortKind::Input, PortKind::Output}) {
    std::map<std::string, std::string> tensors;
    for (const size_t entry : entry_graphs(model)) {
      for (const auto& [port, value] : ports_of(model.graphs[entry], kind)) {
        if (value->type.dtype != DType::F32 || value->constant) continue;
        if (const auto [first, is_new] = tensors.emplace(port, value->name); !is_new)
          groups.tie(first->second, value->name);
      }
    }
  }
  tie_states(model, groups);
  return groups;
}

}  // namespace circlet::quantizer
