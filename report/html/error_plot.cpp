#include "report/html/error_plot.h"

#include <algorithm>
#include <cmath>

namespace circlet {
namespace {

using Dot = ErrorProfile::Sample;

// The scale's powers of ten. Its ends also stand for all beyond them.
constexpr int lowest_power = -9, highest_power = 1;
constexpr int64_t max_columns = 400;

// Positions are percentages, so the plot takes any width while its text keeps its size.
double height_of(double error) {
  const double power = std::clamp<double>(std::log10(error), lowest_power, highest_power);
  return 100 * (highest_power - power) / (highest_power - lowest_power);
}

/// Of the samples that would cover each other, the worst.
std::vector<Dot> thinned(const ErrorProfile& profile, bool is_absorbed) {
  const auto column = [&](const Dot& sample) { return sample.position * max_columns / profile.operators; };
  std::vector<Dot> kept;
  for (const Dot& sample : profile.samples) {
    if (sample.is_absorbed != is_absorbed) continue;
    if (kept.empty() || column(kept.back()) != column(sample)) kept.push_back(sample);
    if (sample.error > kept.back().error) kept.back() = sample;
  }
  return kept;
}

Html grid() {
  Html lines;
  for (int power = lowest_power; power <= highest_power; power += 2) {
    const std::string_view beyond = power == lowest_power ? "≤ " : power == highest_power ? "≥ " : "";
    lines.add(
        R"(<line class="grid" x2="100%" y1="{0:.1f}%" y2="{0:.1f}%"/><text class="tick" x="-8" y="{0:.1f}%">{1}1e{2}</text>)",
        height_of(std::pow(10, power)), beyond, power);
  }
  return lines;
}

}  // namespace

Html error_plot(const ErrorProfile& profile, double tolerance, const std::string& divergence) {
  const auto across = [&](const Dot& sample) {
    return 100 * static_cast<double>(sample.position + 1) / static_cast<double>(profile.operators);
  };
  Html marks = grid(), curve, dots;
  marks.add(
      R"(<line class="bound" x2="100%" y1="{0:.1f}%" y2="{0:.1f}%"/><text x="4" y="{0:.1f}%" dy="-6">tolerance</text>)",
      height_of(tolerance));
  if (const auto first = std::ranges::find(profile.samples, divergence, &Dot::tensor);
      !divergence.empty() && first != profile.samples.end()) {
    marks.add(R"(<line class="parting" x1="{0:.2f}%" x2="{0:.2f}%" y2="100%"/>)", across(*first));
    marks.add(R"(<text class="parting" x="{:.2f}%" y="-8" text-anchor="{}">they part here</text>)", across(*first),
              across(*first) < 50 ? "start" : "end");
  }
  for (const bool is_absorbed : {true, false}) {
    for (const Dot& sample : thinned(profile, is_absorbed)) {
      const std::string_view colour = sample.error > tolerance ? "over" : "within";
      if (!is_absorbed) curve.add("{:.2f},{:.1f} ", across(sample), height_of(sample.error));
      dots.add("<circle class=\"{}\" cx=\"{:.2f}%\" cy=\"{:.1f}%\" r=\"2.5\"><title>{} ({}): {:.1e}</title></circle>\n",
               is_absorbed ? "absorbed" : colour, across(sample), height_of(sample.error), sample.tensor, sample.op,
               sample.error);
    }
  }
  return Html(R"(<figure class="plot"><svg role="img" aria-label="The error of each tensor along the graph">{}
<svg viewBox="0 0 100 100" preserveAspectRatio="none"><polyline points="{}"/></svg>
{}</svg><figcaption><span>inputs</span><span>the {} operators of A</span><span>outputs</span></figcaption></figure>
)",
              marks, curve, dots, profile.operators);
}

}  // namespace circlet
