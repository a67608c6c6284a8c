#include <algorithm>
#include <array>
#include <cmath>

#include "compare/matching/error_profile.h"
#include "report/html/html.h"
#include "report/html/page.h"
#include "report/html/reports.h"
#include "report/html/sentences.h"
#include "report/html/sqnr_plot.h"
#include "report/text.h"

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

/// The error of each tensor on a logarithmic scale, in the order in which the first model computes them.
/// A line marks `tolerance`, and another the tensor named `divergence` if there is one.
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

Html framed(const driver::ValueTestRequest& request, Outcome outcome, const std::string& text,
            const std::vector<Section>& sections) {
  constexpr std::array classes{"equal", "different", "undecided"}, titles{"Equal", "Different", "Not compared"};
  const bool has_second = request.candidate.has_value();
  const std::string& other = has_second ? request.candidate->name : request.options.data;
  const Html lead(
      R"(<p class="quiet">A is <code>{}</code>, and {} <code>{}</code>.</p><div class="verdict {}"><b>{}</b>{}</div>)",
      request.reference.name, has_second ? "B is" : "the data are from", other,
      classes.at(static_cast<size_t>(outcome)),
      outcome == Outcome::Equal && !text.starts_with("equal") && text.find("\nequal") == text.npos
          ? "Close"
          : titles.at(static_cast<size_t>(outcome)),
      paragraphs(text));
  return page("value-test",
              fmt::format("{} against {}", file_title(request.reference.name),
                          has_second ? file_title(other) : "stored outputs"),
              lead, sections);
}

Html verdict_cell(Verdict verdict) {
  const std::string_view mild = verdict == Verdict::IllConditioned ? "quiet" : "good";
  return Html(R"(<td class="{}">{}</td>)", is_mismatch(verdict) ? "bad" : mild, to_string(verdict));
}

Section output_section(const Comparison& comparison) {
  Html rows;
  for (size_t output = 0; output < comparison.outputs.size(); ++output) {
    const std::optional<OutputResult> output_result = comparison.summary(output);
    Html cells = output_result ? verdict_cell(output_result->verdict) : Html("<td>not compared</td>");
    if (output_result && output_result->metrics) {
      const auto& [absolute, relative, peir, cosine] = *output_result->metrics;
      for (const double error : {absolute, relative, peir}) cells.add(R"(<td class="number">{:.2e}</td>)", error);
      cells.add(R"(<td class="number">{:.8f}</td>)", cosine);
    } else {
      cells.add(R"(<td colspan="4">{}</td>)", output_result ? output_result->reason : "");
    }
    rows.add("<tr><th><code>{}</code></th>{}</tr>\n", comparison.outputs[output], cells);
  }
  Html head("<th>output</th><th>verdict</th>");
  for (const char* title : {"absolute", "relative", "PEIR", "cosine"}) head.add(R"(<th class="number">{}</th>)", title);
  return {"Outputs", table(head, rows), std::ssize(comparison.outputs)};
}

/// For each input its worst verdict, and the reason for each but Equal.
Html sample_table(const Comparison& comparison) {
  Html rows;
  for (const SampleResult& sample : comparison.samples) {
    if (sample.output_results.empty()) {
      rows.add("<tr><th>{}</th><td class=\"quiet\">skipped</td><td>{}</td></tr>\n", sample.name,
               prose(sample.why_skipped));
      continue;
    }
    std::vector<Html> explanations;
    for (size_t output = 0; output < sample.output_results.size(); ++output) {
      const std::string& reason = sample.output_results[output].reason;
      if (!reason.empty())
        explanations.push_back(Html("<p><code>{}</code> {}</p>", comparison.outputs[output], reason));
    }
    rows.add("<tr><th>{}</th>{}<td class=\"remarks\">{}</td></tr>\n", sample.name,
             verdict_cell(std::ranges::max(sample.output_results, {}, &OutputResult::verdict).verdict),
             first_of(explanations, 3));
  }
  return table(Html("<th>input</th><th>verdict</th><th></th>"), rows);
}

Html place_column(std::string_view model, const Divergence::Place& place) {
  constexpr size_t max_operators = 6;
  std::vector<Html> operators;
  for (const std::string& name : place.operators)
    operators.push_back(Html(R"(<p class="operator">{}</p>)", prose(name)));
  std::ranges::reverse(operators);
  return Html(
      R"(<div><h4>in {}</h4><p><code>{}</code> <code class="quiet">{}</code></p><p class="quiet">{}</p>{}</div>)",
      model, place.tensor, place.type,
      operators.empty() ? "It is an input or a constant." : "It comes from these, the last first:",
      first_of(operators, max_operators));
}

Section mismatch_section(const ComparisonReport& report) {
  Html body;
  if (const Mismatch& mismatch = *report.mismatch; !mismatch.norm.empty()) {
    body.add("<p>The outputs agree, but the normalization at {} differs when it runs alone.</p>{}",
             prose(mismatch.norm), sample_table(mismatch.comparison));
  }
  if (const auto& divergence = report.divergence) {
    body.add(R"(<div class="sides">{}{}</div>)", place_column("A", divergence->a), place_column("B", divergence->b));
  }
  return {"First divergence", body};
}

Html worst_tensors(std::vector<ErrorProfile::Point> points) {
  constexpr size_t max_rows = 10;
  std::erase_if(points, [](const auto& point) { return point.is_absorbed; });
  std::ranges::sort(points, {}, [](const auto& point) { return std::pair(-point.error, point.position); });
  Html rows;
  for (const auto& point : std::span(points).first(std::min(max_rows, points.size()))) {
    rows.add("<tr><th><code>{}</code></th><td><code>{}</code></td><td class=\"number\">{:.2e}</td></tr>\n",
             point.tensor, point.op, point.error);
  }
  return folded(Html("The tensors with the largest error"),
                table(Html(R"(<th>tensor</th><th>operator</th><th class="number">PEIR</th>)"), rows));
}

Html profile_body(const ComparisonReport& report, const CompareOptions& options) {
  const ErrorProfile& profile = report.profile;
  if (profile.points.empty()) {
    return Html(
        R"(<p class="quiet">There is no plot: it takes two models that compute a tensor on the same input.</p>)");
  }
  const bool any_absorbed = std::ranges::any_of(profile.points, &ErrorProfile::Point::is_absorbed);
  return Html(
      "<p class=\"quiet\">The worst error over the range (PEIR) of the {} tensors that both models compute, on "
      "the input “{}”.{}</p>{}{}",
      profile.points.size(), profile.input,
      any_absorbed ? " A ring is a difference after which the models agree again, as when a scale has moved "
                     "into later weights."
                   : "",
      error_plot(profile, options.tolerance.relative, report.divergence ? report.divergence->a.tensor : ""),
      worst_tensors(profile.points));
}

}  // namespace

Html value_test_page(const driver::ValueTestRequest& request, const ComparisonReport& report) {
  const Comparison& comparison = report.comparison;
  std::vector<Section> sections{report.quantization
                                    ? sqnr_section(*report.quantization)
                                    : Section{"Error along the graph", profile_body(report, request.options.compare)}};
  if (report.divergence || (report.mismatch && !report.mismatch->norm.empty())) {
    sections.push_back(mismatch_section(report));
  }
  sections.push_back(output_section(comparison));
  sections.push_back({"Inputs", sample_table(comparison), std::ssize(comparison.samples)});
  return framed(request, report.outcome(), value_test_outcome(report), sections);
}

Html value_test_page(const driver::ValueTestRequest& request, const Error& error) {
  return framed(request, Outcome::Undecided, error.what(), {});
}

}  // namespace circlet
