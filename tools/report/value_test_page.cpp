#include "tools/report/value_test_page.h"

#include <algorithm>
#include <array>

#include "tools/report/error_plot.h"
#include "tools/report/page.h"
#include "tools/report/sentences.h"
#include "tools/value_test_report.h"

namespace circlet {
namespace {

Html framed(const ValueTestFiles& files, Outcome outcome, const std::string& text,
            const std::vector<Section>& sections) {
  constexpr std::array classes{"equal", "different", "undecided"}, titles{"Equal", "Different", "Not compared"};
  const bool has_second = !files.second.name.empty();
  const std::string& other = has_second ? files.second.name : files.data;
  const Html lead(
      R"(<p class="quiet">A is <code>{}</code>, and {} <code>{}</code>.</p><div class="verdict {}"><b>{}</b>{}</div>)",
      files.first.name, has_second ? "B is" : "the data are from", other, classes.at(static_cast<size_t>(outcome)),
      titles.at(static_cast<size_t>(outcome)), paragraphs(text));
  return page(
      "value-test",
      fmt::format("{} against {}", file_title(files.first.name), has_second ? file_title(other) : "stored outputs"),
      lead, sections);
}

Html verdict_cell(Verdict verdict) {
  const std::string_view mild = verdict == Verdict::IllConditioned ? "quiet" : "good";
  return Html(R"(<td class="{}">{}</td>)", is_fault(verdict) ? "bad" : mild, to_string(verdict));
}

Section output_section(const Comparison& comparison) {
  Html rows;
  for (size_t output = 0; output < comparison.outputs.size(); ++output) {
    const std::optional<Finding> finding = comparison.summary(output);
    Html cells = finding ? verdict_cell(finding->verdict) : Html("<td>not compared</td>");
    if (finding && finding->metrics) {
      const auto& [absolute, relative, peir, cosine] = *finding->metrics;
      for (const double error : {absolute, relative, peir}) cells.add(R"(<td class="number">{:.2e}</td>)", error);
      cells.add(R"(<td class="number">{:.8f}</td>)", cosine);
    } else {
      cells.add(R"(<td colspan="4">{}</td>)", finding ? finding->reason : "");
    }
    rows.add("<tr><th><code>{}</code></th>{}</tr>\n", comparison.outputs[output], cells);
  }
  Html head("<th>output</th><th>verdict</th>");
  for (const char* title : {"absolute", "relative", "PEIR", "cosine"}) head.add(R"(<th class="number">{}</th>)", title);
  return {"Outputs", table(head, rows), std::ssize(comparison.outputs)};
}

/// For each input its worst verdict, and the reason for each but Equal.
Html trial_table(const Comparison& comparison) {
  Html rows;
  for (const Trial& trial : comparison.trials) {
    if (trial.findings.empty()) {
      rows.add("<tr><th>{}</th><td class=\"quiet\">skipped</td><td>{}</td></tr>\n", trial.name,
               prose(trial.why_skipped));
      continue;
    }
    std::vector<Html> remarks;
    for (size_t output = 0; output < trial.findings.size(); ++output) {
      const std::string& reason = trial.findings[output].reason;
      if (!reason.empty()) remarks.push_back(Html("<p><code>{}</code> {}</p>", comparison.outputs[output], reason));
    }
    rows.add("<tr><th>{}</th>{}<td class=\"remarks\">{}</td></tr>\n", trial.name,
             verdict_cell(std::ranges::max(trial.findings, {}, &Finding::verdict).verdict), first_of(remarks, 3));
  }
  return table(Html("<th>input</th><th>verdict</th><th></th>"), rows);
}

Html place_column(std::string_view model, const Parting::Place& place) {
  constexpr size_t most_operators = 6;
  std::vector<Html> operators;
  for (const std::string& name : place.operators) operators.push_back(Html(R"(<p class="step">{}</p>)", prose(name)));
  std::ranges::reverse(operators);
  return Html(
      R"(<div><h4>in {}</h4><p><code>{}</code> <code class="quiet">{}</code></p><p class="quiet">{}</p>{}</div>)",
      model, place.tensor, place.type,
      operators.empty() ? "It is an input or a constant." : "It comes from these, the last first:",
      first_of(operators, most_operators));
}

Section fault_section(const Examination& examination) {
  Html body;
  if (const Fault& fault = *examination.fault; !fault.norm.empty()) {
    body.add("<p>The outputs agree, but the normalization at {} differs when it runs alone.</p>{}", prose(fault.norm),
             trial_table(fault.comparison));
  }
  if (const auto& parting = examination.parting) {
    body.add(R"(<div class="sides">{}{}</div>)", place_column("A", parting->a), place_column("B", parting->b));
  }
  return {"Where they part", body};
}

Html worst_tensors(std::vector<ErrorProfile::Sample> samples) {
  constexpr size_t most_rows = 10;
  std::erase_if(samples, [](const auto& sample) { return sample.is_absorbed; });
  std::ranges::sort(samples, {}, [](const auto& sample) { return std::pair(-sample.error, sample.position); });
  Html rows;
  for (const auto& sample : std::span(samples).first(std::min(most_rows, samples.size()))) {
    rows.add("<tr><th><code>{}</code></th><td><code>{}</code></td><td class=\"number\">{:.2e}</td></tr>\n",
             sample.tensor, sample.op, sample.error);
  }
  return folded(Html("The tensors with the largest error"),
                table(Html(R"(<th>tensor</th><th>operator</th><th class="number">PEIR</th>)"), rows));
}

Html profile_body(const Examination& examination, const CompareOptions& options) {
  const ErrorProfile& profile = examination.profile;
  if (profile.samples.empty()) {
    return Html(
        R"(<p class="quiet">There is no plot: it takes two models that compute a tensor on the same input.</p>)");
  }
  const bool any_absorbed = std::ranges::any_of(profile.samples, &ErrorProfile::Sample::is_absorbed);
  return Html(
      "<p class=\"quiet\">The worst error over the range (PEIR) of the {} tensors that both models compute, on "
      "the input “{}”.{}</p>{}{}",
      profile.samples.size(), profile.input,
      any_absorbed ? " A ring is a difference after which the models agree again, as when a scale has moved "
                     "into later weights."
                   : "",
      error_plot(profile, options.tolerance.relative, examination.parting ? examination.parting->a.tensor : ""),
      worst_tensors(profile.samples));
}

}  // namespace

Html value_test_page(const ValueTestFiles& files, const CompareOptions& options, const Examination& examination) {
  const Comparison& comparison = examination.comparison;
  std::vector<Section> sections{{"Error along the graph", profile_body(examination, options)}};
  if (examination.parting || (examination.fault && !examination.fault->norm.empty())) {
    sections.push_back(fault_section(examination));
  }
  sections.push_back(output_section(comparison));
  sections.push_back({"Inputs", trial_table(comparison), std::ssize(comparison.trials)});
  return framed(files, examination.outcome(), value_test_outcome(examination), sections);
}

Html value_test_page(const ValueTestFiles& files, const Error& error) {
  return framed(files, Outcome::Undecided, error.what(), {});
}

}  // namespace circlet
