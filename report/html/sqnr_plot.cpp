#include "report/html/sqnr_plot.h"

#include <algorithm>
#include <cmath>

namespace circlet {
namespace {

constexpr int top_decibels = 60;

/// As a percentage from the top. The ends of the scale also stand for all beyond them.
double depth_of(double decibels) { return 100 * (1 - std::clamp(decibels / top_decibels, 0.0, 1.0)); }

Html decibel_lines() {
  Html marks;
  for (int level = 0; level <= top_decibels; level += 10) {
    marks.add(
        R"(<line class="grid" x2="100%" y1="{0:.1f}%" y2="{0:.1f}%"/><text class="tick" x="-8" y="{0:.1f}%">{1} dB</text>)",
        depth_of(level), level);
  }
  return marks;
}

Html sqnr_plot(const std::vector<QuantizationError::Layer>& layers) {
  constexpr size_t max_columns = 400;
  Html marks = decibel_lines(), curve;
  // Of the layers that would cover each other, the worst is drawn.
  const size_t per_column = (layers.size() + max_columns - 1) / max_columns;
  for (size_t first = 0; first < layers.size(); first += per_column) {
    const auto column = std::span(layers).subspan(first, std::min(per_column, layers.size() - first));
    const QuantizationError::Layer& layer = *std::ranges::min_element(column, {}, &QuantizationError::Layer::local);
    const double x = 100 * static_cast<double>(first + column.size()) / static_cast<double>(layers.size());
    if (layer.accumulated) curve.add("{:.2f},{:.1f} ", x, depth_of(*layer.accumulated));
    marks.add(
        "<circle class=\"within\" cx=\"{:.2f}%\" cy=\"{:.1f}%\" r=\"2.5\"><title>{} ({}): {:.1f} dB</title></circle>\n",
        x, depth_of(layer.local), layer.tensor, layer.op, layer.local);
  }
  return Html(
      R"(<p class="quiet">A dot is one layer alone, and the line is the error that has accumulated. Higher is better.</p>
<figure class="plot"><svg role="img" aria-label="The SQNR of each layer along the graph">{}
<svg viewBox="0 0 100 100" preserveAspectRatio="none"><polyline points="{}"/></svg>
</svg><figcaption><span>inputs</span><span>the {} quantized layers</span><span>outputs</span></figcaption></figure>
)",
      marks, curve, layers.size());
}

}  // namespace

Section tradeoff_section(const std::vector<quantizer::Candidate>& candidates, size_t chosen) {
  const double least = candidates.front().cycles, most = candidates.back().cycles;
  Html marks = decibel_lines(), curve;
  for (size_t i = 0; i < candidates.size(); ++i) {
    const double cycles = candidates[i].cycles, decibels = -10 * std::log10(candidates[i].noise);
    const double x = most > least ? 100 * (cycles - least) / (most - least) : 0;
    curve.add("{:.2f},{:.1f} ", x, depth_of(decibels));
    marks.add(
        R"(<circle class="within" cx="{:.2f}%" cy="{:.1f}%" r="{}"><title>{:.1f} dB at {:.0f} % of the least cost</title></circle>)",
        x, depth_of(decibels), i == chosen ? 7 : 2.5, decibels, 100 * cycles / least);
  }
  return {
      "Accuracy against cost",
      Html(
          R"(<p class="quiet">Each dot is a choice of precisions, with the estimates of its SQNR and its cost. {}</p>
<figure class="plot"><svg role="img" aria-label="The estimated SQNR of each choice, by its cost">{}
<svg viewBox="0 0 100 100" preserveAspectRatio="none"><polyline points="{}"/></svg>
</svg><figcaption><span>the least cost</span><span>{:.2f} times as much</span></figcaption></figure>
)",
          chosen < candidates.size() ? "The large one was taken." : "None held, so the model was mended.", marks, curve,
          most / least)};
}

Section sqnr_section(const QuantizationError& error) {
  constexpr size_t max_outputs = 8, max_layers = 10;
  std::vector<Html> outputs;
  outputs.reserve(error.outputs.size());
  for (const auto& [name, ratio, part, agreement] : error.outputs) {
    const std::string detail = agreement      ? fmt::format(", since {:.1f} % of its elements agree", 100 * *agreement)
                               : part.empty() ? ""
                                              : " in its worst part, " + part;
    outputs.push_back(
        Html("<p><code>{}</code> has an SQNR of <b>{:.1f} dB</b>{}.</p>", name, ratio.decibels(), detail));
  }
  Html body = first_of(outputs, max_outputs), rows;
  if (const Predictions& predictions = error.predictions; predictions.tokens() > 0) {
    body.add("<p>Over {} tokens, the divergence is <b>{:.4f}</b>, and the top token is the same for {:.1f} %.</p>",
             predictions.tokens(), predictions.divergence(), 100 * predictions.agreement());
  }
  for (const auto& [tensor, op, dtype, local, accumulated, cause] : error.worst_layers(max_layers)) {
    rows.add(
        "<tr><th><code>{}</code></th><td><code>{} {}</code></td><td class=\"number\">{:.1f} dB</td><td "
        "class=\"number\">{}</td></tr>\n",
        tensor, op, dtype, local, accumulated ? fmt::format("{:.1f} dB", *accumulated) : "");
  }
  if (!rows.empty()) {
    body.add(
        "{}<h3>The worst layers</h3>{}", sqnr_plot(error.layers),
        table(
            Html(R"(<th>tensor</th><th>operator</th><th class="number">alone</th><th class="number">accumulated</th>)"),
            rows));
  }
  Html samples;
  for (const auto& [decibels, name] : error.worst_samples)
    samples.add("<tr><th><code>{}</code></th><td class=\"number\">{:.1f} dB</td></tr>\n", name, decibels);
  if (error.worst_samples.size() > 1 && !error.has_generated_inputs)
    body.add("<h3>The samples that lost the most</h3>{}",
             table(Html(R"(<th>sample</th><th class="number">SQNR</th>)"), samples));
  return {"Quantization error", body};
}

}  // namespace circlet
