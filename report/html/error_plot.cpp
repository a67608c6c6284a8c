#include "report/html/error_plot.h"

#include <algorithm>
#include <cmath>

namespace circlet {
namespace {

using Dot = ErrorProfile::Point;

// The scale's powers of ten. Its ends also stand for all beyond them.
constexpr int lowest_power = -9, highest_power = 1;
constexpr int64_t max_columns = 400;

// Positions are percentages, so the plot takes any width while its text keeps its size.
double height_of(double error) {
  const double power = std::clamp<double>(std::log10(error), lowest_power, highest_power);
  return 100 * (highest_power - power) / (highest_power - lowest_power);
}

/// Keeps the worst of the points that would cover each other.
std::vector<Dot> thinned(const ErrorProfile& profile, bool is_absorbed) {
  const auto column = [&](const Dot& point) { return point.position * max_columns / profile.operators; };
  std::vector<Dot> kept;
  for (const Dot& point : profile.points) {
    if (point.is_absorbed != is_absorbed) continue;
    if (kept.empty() || column(kept.back()) != column(point)) kept.push_back(point);
    if (point.error > kept.back().error) kept.back() = point;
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
  const auto across = [&](const Dot& point) {
    return 100 * static_cast<double>(point.position + 1) / static_cast<double>(profile.operators);
  };
  Html marks = grid(), curve, dots;
  marks.add(
      R"(<line class="bound" x2="100%" y1="{0:.1f}%" y2="{0:.1f}%"/><text x="4" y="{0:.1f}%" dy="-6">tolerance</text>)",
      height_of(tolerance));
  if (const auto first = std::ranges::find(profile.points, divergence, &Dot::tensor);
      !divergence.empty() && first != profile.points.end()) {
    marks.add(R"(<line class="divergence" x1="{0:.2f}%" x2="{0:.2f}%" y2="100%"/>)", across(*first));
    marks.add(R"(<text class="divergence" x="{:.2f}%" y="-8" text-anchor="{}">first divergence</text>)", across(*first),
              across(*first) < 50 ? "start" : "end");
  }
  for (const bool is_absorbed : {true, false}) {
    for (const Dot& point : thinned(profile, is_absorbed)) {
      const std::string_view colour = point.error > tolerance ? "over" : "within";
      if (!is_absorbed) curve.add("{:.2f},{:.1f} ", across(point), height_of(point.error));
      dots.add("<circle class=\"{}\" cx=\"{:.2f}%\" cy=\"{:.1f}%\" r=\"2.5\"><title>{} ({}): {:.1e}</title></circle>\n",
               is_absorbed ? "absorbed" : colour, across(point), height_of(point.error), point.tensor, point.op,
               point.error);
    }
  }
  return Html(R"(<figure class="plot"><svg role="img" aria-label="The error of each tensor along the graph">{}
<svg viewBox="0 0 100 100" preserveAspectRatio="none"><polyline points="{}"/></svg>
{}</svg><figcaption><span>inputs</span><span>the {} operators of A</span><span>outputs</span></figcaption></figure>
)",
              marks, curve, dots, profile.operators);
}

}  // namespace circlet
