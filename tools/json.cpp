// All that the tools print as JSON, since the library is slow to compile.
#include <array>
#include <nlohmann/json.hpp>

#include "ir/size_names.h"
#include "tools/inspection.h"
#include "tools/value_test_report.h"

namespace circlet {
namespace {

using Json = nlohmann::ordered_json;

/// A name need not be UTF-8, and JSON must.
std::string dumped(const Json& json) { return json.dump(2, ' ', true, Json::error_handler_t::replace) + '\n'; }

Json size_json(const Dim& size) {
  if (size.is_static()) return size.value();
  return is_named(size) ? Json(to_string(size)) : Json();
}

Json ports_json(const std::vector<Inspection::Port>& ports) {
  Json list = Json::array();
  for (const auto& [name, type] : ports) {
    Json& json = list.emplace_back(Json{{"name", name}, {"dtype", to_string(type.dtype)}, {"shape", Json::array()}});
    for (const Dim& size : type.shape) json["shape"].push_back(size_json(size));
    if (const auto& q = type.quantization) {
      json["quantization"] = {{"scales", q->scales}, {"zero_points", q->zero_points}, {"axis", q->axis}};
    }
  }
  return list;
}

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
  return dumped(json);
}

std::string inspection_json(const Inspection& inspection) {
  const Census& census = inspection.census;
  Json json{{"inputs", ports_json(inspection.inputs)},
            {"outputs", ports_json(inspection.outputs)},
            {"graphs", inspection.graphs},
            {"operators", census.operators},
            {"norms", Json::array()}};
  for (const auto& [kind, form, count] : inspection.norms) {
    json["norms"].push_back({{"kind", to_string(kind)}, {"form", form}, {"count", count}});
  }
  Json unknown = Json::object();
  for (const Figure& figure : all_figures) {
    const Count& count = census.*figure.count;
    const std::string key(figure.key);
    json[key] = count.is_exact() ? size_json(count.counted()) : Json();
    if (!count.is_exact()) unknown[key] = {{"at_least", size_json(count.counted())}, {"reason", count.why_unknown()}};
  }
  json["unknown"] = unknown;
  return dumped(json);
}

std::string check_json(const std::string& target, const std::vector<std::string>& obstacles) {
  return dumped({{"target", target}, {"runs", obstacles.empty()}, {"obstacles", obstacles}});
}

}  // namespace circlet
