#pragma once

#include <gtest/gtest.h>

#include "ir/text/parser.h"
#include "quantize/annotate.h"
#include "quantize/observe.h"
#include "target/target_file.h"

namespace circlet::quantizer {

inline Model named_model(std::string_view text) {
  Model model = parse_model(text);
  keep_names_unique(model);
  return model;
}

/// For a model with one input.
inline SampleSource samples_of(const std::vector<std::vector<float>>& rows) {
  return [rows](const Graph& graph, const SampleVisitor& visit) {
    for (const std::vector<float>& row : rows)
      visit({"sample", {Tensor::of(graph.inputs()[0]->type.shape.extents(), row)}}, std::ssize(rows));
  };
}

/// Ranges that are taken as they are, so that a test can work out the scales by hand.
inline Statistics recorded(const std::map<std::string, Interval>& ranges) {
  Statistics statistics;
  for (const auto& [name, range] : ranges)
    statistics.tensors[name] = {.range = RangeObserver(range), .is_recorded = true};
  return statistics;
}

inline const Value& value_named(const Model& model, const std::string& name) {
  for (const Graph& graph : model.graphs) {
    for (const Value* value : computed_values(graph)) {
      if (value->name == name) return *value;
    }
  }
  fail("there is no tensor {}", name);
}

inline const Node* node_named(const Model& model, const std::string& name) { return value_named(model, name).producer; }

}  // namespace circlet::quantizer
