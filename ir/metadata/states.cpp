#include "ir/metadata/states.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <ranges>

#include "ir/metadata/signatures.h"

namespace circlet {
namespace {

constexpr std::string_view states_entry = "circlet_states";

std::vector<std::string> fields_of(std::string_view text, char separator) {
  std::vector<std::string> fields;
  for (const auto field : std::views::split(text, separator)) fields.emplace_back(field.begin(), field.end());
  return fields;
}

int64_t axis_in(const std::string& field) {
  int64_t axis = -1;
  const char* const end = std::from_chars(field.data(), field.data() + field.size(), axis).ptr;
  require(axis >= 0 && end == field.data() + field.size(), "{} is no axis", quote(field));
  return axis;
}

/// A line of a kind that it does not know is left for a later release.
States parsed_states(std::string_view text) {
  States states;
  for (const std::string& line : fields_of(text, '\n')) {
    const std::vector<std::string> fields = fields_of(line, '\t');
    const auto is = [&](std::string_view kind, size_t count) {
      if (fields.empty() || fields[0] != kind) return false;
      require(fields.size() == count + 1, "the line {} needs {} fields", quote(line), count + 1);
      return true;
    };
    if (is("state", 2)) states.pairs.push_back({fields[1], fields[2]});
    if (is("cache", 3)) states.pairs.push_back({fields[1], fields[2], axis_in(fields[3])});
    if (is("tokens", 1)) states.tokens = fields[1];
    if (is("position", 1)) states.position = fields[1];
    if (is("mask", 1)) states.masks.push_back(fields[1]);
    if (is("position_ids", 1)) states.position_ids.push_back(fields[1]);
  }
  return states;
}

/// Release b70bf5d recorded nothing, and stepped the decoders whose ports have Optimum's names.
States unrecorded_states(const Graph& step) {
  constexpr std::string_view present = "present";
  if (step.inputs().size() < 3 || step.inputs()[1]->name != "position") return {};
  States states{{},
                step.inputs()[0]->name,
                "position",
                {"attention_mask", "decoder_attention_mask"},
                {"position_ids", "cache_position"}};
  for (const auto& [name, value] : step.outputs()) {
    if (name.starts_with(present) && value->type.shape.rank() >= 2)
      states.pairs.push_back({name, "past_key_values" + name.substr(present.size()), value->type.shape.rank() - 2});
  }
  return states;
}

}  // namespace

bool States::has_port(const std::string& name) const {
  return std::ranges::any_of(pairs, [&](const State& state) { return state.input == name || state.output == name; });
}

States states_of(const Model& model) {
  const auto entry = std::ranges::find(model.metadata, states_entry, &Metadata::name);
  States states = entry == model.metadata.end()
                      ? unrecorded_states(model.main())
                      : in_context("metadata circlet_states", [&] { return parsed_states(entry->bytes); });
  const auto any_graph = [&](const auto& test) {
    return std::ranges::any_of(entry_graphs(model), [&](size_t graph) { return test(model.graphs.at(graph)); });
  };
  std::erase_if(states.pairs, [&](const State& state) {
    return !any_graph([&](const Graph& g) { return output_named(g, state.output) && input_named(g, state.input); });
  });
  const bool has_steps =
      std::ranges::any_of(states.pairs, [](const State& state) { return state.axis.has_value(); }) &&
      any_graph([&](const Graph& g) { return input_named(g, states.tokens) && input_named(g, states.position); });
  return has_steps ? states : States{states.pairs};
}

void record_states(Model& model, const States& states) {
  std::string text;
  const auto line = [&](const std::vector<std::string>& fields) {
    for (const std::string& name : fields) {
      require<Unsupported>(name.find_first_of("\t\n") == name.npos,
                           "port {} has a tab or a line break in its name, which the record of states cannot hold",
                           quote(name));
    }
    text += fmt::format("{}\n", fmt::join(fields, "\t"));
  };
  if (states.is_decoder()) line({"tokens", states.tokens}), line({"position", states.position});
  for (const std::string& name : states.masks) line({"mask", name});
  for (const std::string& name : states.position_ids) line({"position_ids", name});
  for (const auto& [output, input, axis] : states.pairs)
    axis ? line({"cache", output, input, std::to_string(*axis)}) : line({"state", output, input});
  std::erase_if(model.metadata, [](const Metadata& entry) { return entry.name == states_entry; });
  if (!text.empty()) model.metadata.push_back({std::string(states_entry), text});
}

std::map<int64_t, size_t> decoder_steps(const Model& model) {
  const States states = states_of(model);
  std::map<int64_t, size_t> steps;
  for (const size_t graph : states.is_decoder() ? entry_graphs(model) : std::set<size_t>()) {
    const Value* tokens = input_named(model.graphs[graph], states.tokens);
    if (!tokens || !input_named(model.graphs[graph], states.position)) continue;
    const Shape& shape = tokens->type.shape;
    require(shape.rank() >= 2 && shape.is_static() && shape[0] == 1 && shape[1] != 0,
            "input {} is {}, and holds no tokens of one sequence", quote(tokens->name), tokens->type);
    steps.emplace(shape[1].value(), graph);
  }
  return steps;
}

const Value* input_named(const Graph& graph, const std::string& name) {
  const auto found = std::ranges::find(graph.inputs(), name, &Value::name);
  return found == graph.inputs().end() ? nullptr : *found;
}

const Value* output_named(const Graph& graph, const std::string& name) {
  const auto found = std::ranges::find(graph.outputs(), name, &Output::name);
  return found == graph.outputs().end() ? nullptr : found->value;
}

}  // namespace circlet
