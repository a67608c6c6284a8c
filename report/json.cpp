// All that the tools print as JSON, since the library is slow to compile.
#include "report/json.h"

#include <array>
#include <nlohmann/json.hpp>

namespace circlet {
namespace {

using Json = nlohmann::ordered_json;

/// A name need not be UTF-8, and JSON must.
std::string dumped(const Json& json) { return json.dump(2, ' ', true, Json::error_handler_t::replace) + '\n'; }

Json dim_json(const Dim& dim) {
  if (dim.is_static()) return dim.value();
  return is_named(dim) ? Json(to_string(dim)) : Json();
}

Json ports_json(const std::vector<driver::Inspection::Port>& ports) {
  Json list = Json::array();
  for (const auto& [name, type] : ports) {
    Json& json = list.emplace_back(Json{{"name", name}, {"dtype", to_string(type.dtype)}, {"shape", Json::array()}});
    for (const Dim& dim : type.shape) json["shape"].push_back(dim_json(dim));
    if (const auto& q = type.quantization) {
      json["quantization"] = {{"scales", q->scales}, {"zero_points", q->zero_points}, {"axis", q->axis}};
    }
  }
  return list;
}

Json output_json(const std::string& output, const std::optional<OutputResult>& output_result) {
  Json json{{"name", output}, {"verdict", output_result ? Json(to_string(output_result->verdict)) : Json()}};
  if (output_result && !output_result->reason.empty()) json["reason"] = output_result->reason;
  if (!output_result || !output_result->metrics) return json;
  const Metrics& metrics = *output_result->metrics;
  json.update({{"absolute", metrics.absolute},
               {"relative", metrics.relative},
               {"peir", metrics.peir},
               {"cosine", metrics.cosine}});
  return json;
}

Json outputs_json(const Comparison& comparison, const std::vector<Score>& scores) {
  Json outputs = Json::array();
  for (size_t output = 0; output < comparison.outputs.size(); ++output) {
    Json& json = outputs.emplace_back(output_json(comparison.outputs[output], comparison.summary(output)));
    for (size_t i = 0; i < scores.size(); ++i) json[std::string(scores[i].key)] = comparison.mean_score(output, i);
  }
  return outputs;
}

Json sample_json(const Comparison& comparison, const SampleResult& sample) {
  Json json{{"name", sample.name}};
  if (!sample.why_skipped.empty()) json["skipped"] = sample.why_skipped;
  for (size_t output = 0; output < sample.output_results.size(); ++output) {
    json["outputs"].push_back(output_json(comparison.outputs[output], sample.output_results[output]));
  }
  return json;
}

Json place_json(const Divergence::Place& place) {
  return {{"tensor", place.tensor}, {"type", to_string(place.type)}, {"operators", place.operators}};
}

Json quantization_json(const QuantizationError& error) {
  Json json{{"samples", error.samples}, {"outputs", Json::array()}, {"layers", Json::array()}};
  if (const Predictions& predictions = error.predictions; predictions.tokens() > 0) {
    json["predictions"] = {{"tokens", predictions.tokens()},
                           {"divergence", predictions.divergence()},
                           {"agreement", predictions.agreement()}};
  }
  for (const auto& [name, ratio, part, agreement] : error.outputs) {
    Json& output = json["outputs"].emplace_back(Json{{"name", name}, {"sqnr_db", ratio.decibels()}});
    if (!part.empty()) output["worst_part"] = part;
    if (agreement) output["agreement"] = *agreement;
  }
  for (const auto& [tensor, op, dtype, local, accumulated, cause] : error.layers) {
    json["layers"].push_back({{"tensor", tensor},
                              {"operator", op},
                              {"dtype", to_string(dtype)},
                              {"local_db", local},
                              {"accumulated_db", accumulated ? Json(*accumulated) : Json()}});
  }
  return json;
}

}  // namespace

std::string value_test_json(const ComparisonReport& report, const std::vector<Score>& scores) {
  constexpr std::array outcomes{"equal", "different", "undecided"};
  const Comparison& comparison = report.comparison;
  Json json{{"outcome", outcomes.at(static_cast<size_t>(report.outcome()))},
            {"outputs", outputs_json(comparison, scores)},
            {"inputs", Json::array()},
            {"norms", {{"probed", report.probed_norms}, {"unmatched", report.unmatched_norms}}}};
  for (const SampleResult& sample : comparison.samples) json["inputs"].push_back(sample_json(comparison, sample));
  if (report.quantization) json["quantization"] = quantization_json(*report.quantization);
  const std::optional<Mismatch>& mismatch = report.mismatch;
  const Comparison& evidence = mismatch ? mismatch->comparison : comparison;
  if (const SampleResult* sample = evidence.first_mismatch()) json["fault"]["input"] = sample_json(evidence, *sample);
  if (mismatch && !mismatch->norm.empty()) json["fault"]["norm"] = mismatch->norm;
  if (const auto& divergence = report.divergence) {
    json["fault"]["a"] = place_json(divergence->a);
    json["fault"]["b"] = place_json(divergence->b);
  }
  return dumped(json);
}

std::string inspection_json(const driver::Inspection& inspection) {
  const ModelStatistics& statistics = inspection.statistics;
  Json json{{"inputs", ports_json(inspection.inputs)},
            {"outputs", ports_json(inspection.outputs)},
            {"graphs", inspection.graphs},
            {"operators", statistics.operators},
            {"norms", Json::array()}};
  for (const auto& [kind, form, count] : inspection.norms) {
    json["norms"].push_back({{"kind", to_string(kind)}, {"form", form}, {"count", count}});
  }
  Json unknown = Json::object();
  for (const Metric& metric : all_metrics) {
    const SymbolicCount& count = statistics.*metric.count;
    const std::string key(metric.key);
    json[key] = count.is_exact() ? dim_json(count.counted()) : Json();
    if (!count.is_exact()) unknown[key] = {{"at_least", dim_json(count.counted())}, {"reason", count.why_unknown()}};
  }
  json["multiply_add_shares"] = statistics.multiply_add_shares;
  if (const auto& estimate = inspection.cycles) {
    json["cycles"] = {{"accelerator", estimate->accelerator}, {"total", std::llround(estimate->total)}};
    for (const auto& [name, cycles] : estimate->operators) json["cycles"]["operators"][name] = std::llround(cycles);
  }
  json["unknown"] = unknown;
  return dumped(json);
}

std::string check_json(const std::string& target, const std::vector<std::string>& blockers) {
  return dumped({{"target", target}, {"runs", blockers.empty()}, {"obstacles", blockers}});
}

}  // namespace circlet
