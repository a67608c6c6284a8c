#pragma once

// What a caller hands from one call of a model to the next. A file records it in its metadata, so no tool depends on
// the names that an exporter chose. docs/circle-files.md defines the record.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/model.h"

namespace circlet {

/// An output that is fed back to an input, in each graph that has these ports.
struct State {
  std::string output, input;
  /// For a cache: the output holds only new rows, which are stored along this axis of the input, from `position` on.
  std::optional<int64_t> axis = {};

  bool operator==(const State&) const = default;
};

struct States {
  std::vector<State> pairs = {};
  /// Of a decoder: the input that has the new tokens along axis 1, and the one that counts those in the caches.
  std::string tokens = {}, position = {};
  /// The inputs of the exported decoder that a step computes itself: masks of all ones, and the tokens' positions.
  std::vector<std::string> masks = {}, position_ids = {};

  bool is_decoder() const { return !position.empty(); }
  bool has_port(const std::string& name) const;
  bool operator==(const States&) const = default;
};

/// What the model records, less the states whose ports it no longer has. Throws if the record is malformed.
States states_of(const Model& model);
void record_states(Model& model, const States& states);

/// The graphs that are steps of a decoder, by the number of tokens that each takes.
std::map<int64_t, size_t> decoder_steps(const Model& model);

/// These are null for a name that the graph lacks.
const Value* input_named(const Graph& graph, const std::string& name);
const Value* output_named(const Graph& graph, const std::string& name);

}  // namespace circlet
