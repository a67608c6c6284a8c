#include <fmt/ranges.h>

#include "report/text.h"

namespace circlet {

std::string quantization_error_text(const QuantizationError& error) {
  constexpr size_t max_outputs = 8, max_layers = 5;
  std::string text;
  if (const Predictions& predictions = error.predictions; predictions.tokens() > 0) {
    text += fmt::format("divergence over {} tokens: {:.4f}, with the same top token for {:.1f} %\n",
                        predictions.tokens(), predictions.divergence(), 100 * predictions.agreement());
  }
  for (const auto& [name, ratio, part, agreement] :
       std::span(error.outputs).first(std::min(max_outputs, error.outputs.size()))) {
    text += fmt::format("SQNR of {}: {:.1f} dB\n", quote(name), ratio.decibels());
    if (!part.empty()) text += fmt::format("    in its worst part: {}\n", part);
    if (agreement) text += fmt::format("    from the agreement of its elements: {:.1f} %\n", 100 * *agreement);
  }
  if (error.outputs.size() > max_outputs)
    text += fmt::format("SQNR of the worst of all {} outputs: {:.1f} dB\n", error.outputs.size(), error.lowest_sqnr());
  if (!error.layers.empty())
    text += fmt::format("{:>10}{:>13}  the worst of {} layers\n", "alone", "accumulated", error.layers.size());
  for (const auto& [tensor, op, dtype, local, accumulated, cause] : error.worst_layers(max_layers)) {
    text += fmt::format("{:7.1f} dB{:>13}  {} ({}, {})\n", local,
                        accumulated ? fmt::format("{:.1f} dB", *accumulated) : "", quote(tensor), op, dtype);
  }
  if (error.has_generated_inputs) text += "these are for random inputs: give the model's real ones with --data\n";
  return text;
}

std::string shares_text(const std::map<std::string, double>& shares) {
  std::vector<std::string> parts;
  parts.reserve(shares.size());
  for (const auto& [type, share] : shares) parts.push_back(fmt::format("{:.3g} % {}", 100 * share, type));
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace circlet
