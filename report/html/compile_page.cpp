#include "report/html/before_and_after.h"
#include "report/html/drawing.h"
#include "report/html/page.h"
#include "report/html/repeats.h"
#include "report/html/reports.h"
#include "report/html/sentences.h"
#include "report/html/sqnr_plot.h"
#include "report/text.h"

namespace circlet {
namespace {

constexpr size_t max_cards = 12;

using RemarkGroup = std::vector<const Remark*>;

Remarks remarks_of(Remark::Kind kind, Remarks remarks) {
  std::erase_if(remarks, [&](const Remark& remark) { return remark.kind != kind; });
  return remarks;
}

/// Only a norm is the sum of its sources. Anything else is known by the last.
Html sources_of(const Remark& remark) {
  if (remark.origins.empty()) return {};
  const bool is_norm = remark.kind == Remark::Kind::NormLowered;
  return Html(R"(<p class="quiet">{} {}</p>)", is_norm ? "from" : "at",
              name_list(is_norm ? remark.origins : Origins{remark.origins.back()}));
}

/// The first of a group of similar remarks with its `body`, and the others folded.
Html card(const RemarkGroup& remarks, const Html& body) {
  Html others;
  for (const Remark* remark : std::span(remarks).subspan(1))
    others.add("<li>{}{}</li>\n", prose(remark->text), sources_of(*remark));
  return Html(
      "<article><p class=\"headline\"><b class=\"count\">{} ×</b> <span>{}</span></p>{}{}</article>\n", remarks.size(),
      prose(remarks[0]->text), body,
      others.empty() ? Html() : folded(Html("{} more like it", remarks.size() - 1), Html("<ul>{}</ul>", others)));
}

Section cards(std::string title, const Remarks& remarks, const std::vector<Html>& items, std::string_view if_none) {
  return {std::move(title), items.empty() ? Html(R"(<p class="quiet">{}</p>)", if_none) : first_of(items, max_cards),
          std::ssize(remarks)};
}

Section reasons(std::string title, const Remarks& remarks, std::string_view if_none) {
  std::vector<Html> items;
  for (const RemarkGroup& group : grouped_by(remarks, [](const Remark& remark) { return gist_of(remark.text); })) {
    items.push_back(card(group, sources_of(*group[0])));
  }
  return cards(std::move(title), remarks, items, if_none);
}

std::string source_name(const Node& node) { return node.origins.empty() ? "" : node.origins.back(); }
std::string result_type(const Node& node) { return node.outputs.empty() ? "" : to_string(node.output()->type); }

/// Each is drawn as it stands in the finished model, where later passes may have merged or moved its parts.
Section norm_section(const driver::CompileResult& result) {
  const Remarks remarks = remarks_of(Remark::Kind::NormLowered, result.remarks);
  const OriginIndex before(result.source), after(result.model);
  const auto looks = [&](const Remark& remark) {
    std::string key = gist_of(remark.text);
    for (const Node* node : concatenated(before.nodes_from(remark.origins), after.nodes_from(remark.origins))) {
      key += ' ' + op_name(*node);
    }
    return key;
  };
  std::vector<Html> items;
  for (const RemarkGroup& group : grouped_by(remarks, looks)) {
    const Origins& origins = group[0]->origins;
    items.push_back(card(group, side_by_side(drawing(before.nodes_from(origins), source_name),
                                             drawing(after.nodes_from(origins), result_type))));
  }
  Section section = cards("Normalizations", remarks, items, "None was rewritten.");
  if (!items.empty()) {
    section.body.add(
        R"(<p class="quiet">A scale or shift that is gone lies in the norm's operands or in later weights.</p>)");
  }
  return section;
}

Section cycles_section(const CycleEstimate& estimate) {
  Html rows;
  for (const auto& [name, cycles] : estimate.operators) {
    rows.add(
        R"(<tr><td>{}</td><td class="number">{}</td><td class="number">{:.1f} %</td><td><meter value="{:.3f}"></meter></td></tr>)",
        name, with_commas(std::llround(cycles)), 100 * cycles / estimate.total, cycles / estimate.total);
  }
  const Html head(R"(<th>Operator</th><th class="number">Cycles</th><th class="number">Share</th><th></th>)");
  return {"Cycles", Html(R"(<p>One run takes about {} cycles on {}.</p>{})", with_commas(std::llround(estimate.total)),
                         estimate.accelerator, table(head, rows))};
}

std::vector<std::string> flags_of(PipelineOptions options) {
  std::vector<std::string> flags;
  if (options.target) flags.push_back("--target " + options.target->name);
  if (options.quantize) flags.push_back("--quantize " + long_name(*options.quantize));
  if (options.weights) flags.push_back("--weights " + long_name(*options.weights));
  for (const driver::Option& option : driver::option_table(options)) {
    if (option.is_on()) flags.push_back("--" + option.name);
  }
  return flags;
}

}  // namespace

Html compile_page(const driver::CompileRequest& request, const driver::CompileResult& result) {
  const std::string& name = request.source.name;
  const bool from_onnx = request.format == Format::Onnx;
  Html lead(R"(<p><code class="quiet">{}</code> {}</p>)", name, name_list(flags_of(result.pipeline))), statistics;
  if (result.verification) {
    lead.add(R"(<div class="verdict equal"><b>Verified</b>{}</div>)",
             paragraphs(value_test_outcome(*result.verification)));
  }
  if (from_onnx) {
    statistics.add(R"(<p class="quiet">“Before” is the ONNX model in Circle's operators, each converted alone.</p>)");
  }
  statistics += compared_statistics(result.source, result.model);
  std::vector<Section> sections{{"Before and after", statistics}};
  if (result.quantization_error) sections.push_back(sqnr_section(*result.quantization_error));
  if (result.candidates.size() > 1) sections.push_back(tradeoff_section(result.candidates, result.chosen));
  if (result.cycles) sections.push_back(cycles_section(*result.cycles));
  if (const Remarks floats = remarks_of(Remark::Kind::StaysFloat, result.remarks); !floats.empty())
    sections.push_back(reasons("Operators left in float", floats, ""));
  return page(from_onnx ? "onnx2circle" : "circle2circle", file_title(name), lead,
              concatenated(
                  std::move(sections),
                  {norm_section(result),
                   reasons("Declined", remarks_of(Remark::Kind::Declined, result.remarks), "No match was declined."),
                   reasons("Transposes left", remarks_of(Remark::Kind::TransposeLeft, result.remarks), "None is left."),
                   {"Outline", compared_outlines(result.source, result.model)}}));
}

}  // namespace circlet
