#include "ir/metadata/encoder.h"

#include <algorithm>
#include <sstream>

#include "ir/metadata/signatures.h"

namespace circlet {
namespace {

constexpr std::string_view encoder_entry = "circlet_encoder";

Model half_of(const Model& both, bool is_encoder) {
  const std::vector<State> results = encoder_results(both);
  Model half = both.clone();
  Graph& graph = half.main();
  std::vector<Output> outputs = graph.outputs();
  std::erase_if(outputs, [&](const Output& output) {
    return (std::ranges::count(results, output.name, &State::output) > 0) != is_encoder;
  });
  graph.set_outputs(outputs);
  graph.eliminate_dead_code();
  std::vector<const Value*> inputs = graph.inputs();
  std::erase_if(inputs, std::not_fn(&Value::is_used));
  graph.set_inputs(inputs);
  graph = graph.clone();
  return half;
}

}  // namespace

std::vector<State> encoder_results(const Model& model) {
  std::vector<State> results;
  const auto entry = std::ranges::find(model.metadata, encoder_entry, &Metadata::name);
  std::istringstream lines(entry == model.metadata.end() ? "" : entry->bytes);
  for (State result; std::getline(lines, result.output, '\t') && std::getline(lines, result.input);) {
    const auto takes_it = [&](const Graph& graph) { return input_named(graph, result.input) != nullptr; };
    const auto gives_it = [&](const Graph& graph) { return output_named(graph, result.output) != nullptr; };
    if (std::ranges::any_of(model.graphs, takes_it) && std::ranges::any_of(model.graphs, gives_it))
      results.push_back(result);
  }
  return results;
}

void record_encoder_results(Model& model, const std::vector<State>& results) {
  std::string text;
  for (const State& result : results) {
    require<Unsupported>((result.output + result.input).find_first_of("\t\n") == std::string::npos,
                         "port {} has a tab or a line break in its name", quote(result.output));
    text += fmt::format("{}\t{}\n", result.output, result.input);
  }
  model.metadata.push_back({std::string(encoder_entry), text});
}

std::optional<size_t> encoder_graph(const Model& model) {
  const std::vector<State> results = encoder_results(model);
  for (const size_t graph : entry_graphs(model)) {
    if (!results.empty() && output_named(model.graphs.at(graph), results[0].output)) return graph;
  }
  return std::nullopt;
}

Model encoder_of(const Model& both) { return half_of(both, true); }

Model decoder_of(const Model& both) { return encoder_graph(both) == 0 ? half_of(both, false) : both.clone(); }

Graph given_inputs_of(const Model& both) {
  const size_t count = 1 + encoder_of(both).main().inputs().size();
  Graph ports;
  for (const Value* input : std::span(both.main().inputs()).first(count)) ports.add_input(input->name, input->type);
  return ports;
}

}  // namespace circlet
