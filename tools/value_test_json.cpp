#include <array>
#include <nlohmann/json.hpp>

#include "tools/value_test_report.h"

namespace circlet {
namespace {

using Json = nlohmann::ordered_json;

Json finding_json(const std::string& output, const std::optional<Finding>& finding) {
  Json json{{"name", output}, {"verdict", finding ? Json(to_string(finding->verdict)) : Json()}};
  if (finding && !finding->reason.empty()) json["reason"] = finding->reason;
  if (!finding || !finding->metrics) return json;
  const Metrics& metrics = *finding->metrics;
  json.update({{"absolute", metrics.absolute},
               {"relative", metrics.relative},
               {"peir", metrics.peir},
               {"cosine", metrics.cosine}});
  return json;
}

Json outputs_json(const Comparison& comparison, const std::vector<Score>& scores) {
  Json outputs = Json::array();
  for (size_t output = 0; output < comparison.outputs.size(); ++output) {
    Json& json = outputs.emplace_back(finding_json(comparison.outputs[output], comparison.summary(output)));
    for (size_t i = 0; i < scores.size(); ++i) json[std::string(scores[i].key)] = comparison.mean_score(output, i);
  }
  return outputs;
}

Json trial_json(const Comparison& comparison, const Trial& trial) {
  Json json{{"name", trial.name}};
  if (!trial.why_skipped.empty()) json["skipped"] = trial.why_skipped;
  for (size_t output = 0; output < trial.findings.size(); ++output) {
    json["outputs"].push_back(finding_json(comparison.outputs[output], trial.findings[output]));
  }
  return json;
}

Json place_json(const Parting::Place& place) {
  return {{"tensor", place.tensor}, {"type", to_string(place.type)}, {"operators", place.operators}};
}

}  // namespace

std::string value_test_json(const Examination& examination, const std::vector<Score>& scores) {
  constexpr std::array outcomes{"equal", "different", "undecided"};
  const Comparison& comparison = examination.comparison;
  Json json{{"outcome", outcomes.at(static_cast<size_t>(examination.outcome()))},
            {"outputs", outputs_json(comparison, scores)},
            {"inputs", Json::array()},
            {"norms", {{"probed", examination.probed_norms}, {"unmatched", examination.unmatched_norms}}}};
  for (const Trial& trial : comparison.trials) json["inputs"].push_back(trial_json(comparison, trial));
  const std::optional<Fault>& fault = examination.fault;
  const Comparison& evidence = fault ? fault->comparison : comparison;
  if (const Trial* trial = evidence.first_fault()) json["fault"]["input"] = trial_json(evidence, *trial);
  if (fault && !fault->norm.empty()) json["fault"]["norm"] = fault->norm;
  if (const auto& parting = examination.parting) {
    json["fault"]["a"] = place_json(parting->a);
    json["fault"]["b"] = place_json(parting->b);
  }
  // A name need not be UTF-8, and JSON must.
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + '\n';
}

}  // namespace circlet
