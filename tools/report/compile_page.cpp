#include "tools/report/compile_page.h"

#include <algorithm>

#include "passes/layout/layout.h"
#include "tools/report/before_and_after.h"
#include "tools/report/drawing.h"
#include "tools/report/page.h"
#include "tools/report/repeats.h"
#include "tools/report/sentences.h"

namespace circlet {
namespace {

constexpr size_t most_cards = 12;

using Notes = std::vector<const Note*>;

Journal notes_on(Note::Topic topic, Journal journal) {
  std::erase_if(journal, [&](const Note& note) { return note.topic != topic; });
  return journal;
}

/// Only a norm is the sum of its sources. Anything else is known by the last.
Html sources_of(const Note& note) {
  if (note.origins.empty()) return {};
  const bool is_norm = note.topic == Note::Topic::Norm;
  return Html(R"(<p class="quiet">{} {}</p>)", is_norm ? "from" : "at",
              name_list(is_norm ? note.origins : Origins{note.origins.back()}));
}

/// The first of some like notes with its `body`, and the others folded.
Html card(const Notes& notes, const Html& body) {
  Html others;
  for (const Note* note : std::span(notes).subspan(1))
    others.add("<li>{}{}</li>\n", prose(note->text), sources_of(*note));
  return Html("<article><p class=\"headline\"><b class=\"count\">{} ×</b> <span>{}</span></p>{}{}</article>\n",
              notes.size(), prose(notes[0]->text), body,
              others.empty() ? Html() : folded(Html("{} more like it", notes.size() - 1), Html("<ul>{}</ul>", others)));
}

Section cards(std::string title, const Journal& notes, const std::vector<Html>& items, std::string_view if_none) {
  return {std::move(title), items.empty() ? Html(R"(<p class="quiet">{}</p>)", if_none) : first_of(items, most_cards),
          std::ssize(notes)};
}

Section reasons(std::string title, const Journal& notes, std::string_view if_none) {
  std::vector<Html> items;
  for (const Notes& group : grouped_by(notes, [](const Note& note) { return gist_of(note.text); })) {
    items.push_back(card(group, sources_of(*group[0])));
  }
  return cards(std::move(title), notes, items, if_none);
}

std::string source_name(const Node& node) { return node.origins.empty() ? "" : node.origins.back(); }
std::string result_type(const Node& node) { return node.outputs.empty() ? "" : to_string(node.output()->type); }

/// Each is drawn as it stands in the finished model, where later passes may have merged or moved its parts.
Section norm_section(const Compilation& compilation) {
  const Journal notes = notes_on(Note::Topic::Norm, compilation.journal);
  const OriginIndex before(compilation.source), after(compilation.model);
  const auto looks = [&](const Note& note) {
    std::string key = gist_of(note.text);
    for (const Node* node : joined(before.nodes_from(note.origins), after.nodes_from(note.origins))) {
      key += ' ' + op_name(*node);
    }
    return key;
  };
  std::vector<Html> items;
  for (const Notes& group : grouped_by(notes, looks)) {
    const Origins& origins = group[0]->origins;
    items.push_back(card(group, side_by_side(drawing(before.nodes_from(origins), source_name),
                                             drawing(after.nodes_from(origins), result_type))));
  }
  Section section = cards("Normalizations", notes, items, "None was rewritten.");
  if (!items.empty()) {
    section.body.add(
        R"(<p class="quiet">A scale or shift that is gone lies in the norm's operands or in later weights.</p>)");
  }
  return section;
}

std::vector<std::string> flags_of(const Options& options) {
  std::vector<std::string> flags;
  if (!options.target.empty()) flags.push_back("--target " + options.target);
  for (const Flag& flag : all_flags()) {
    if (options.*flag.member) flags.push_back(fmt::format("--{}", flag.name));
  }
  if (options.nchw_to_nhwc_input_shape) flags.emplace_back("--nchw_to_nhwc_input_shape");
  if (options.nchw_to_nhwc_output_shape) flags.emplace_back("--nchw_to_nhwc_output_shape");
  for (const std::string& name : options.one_flags) flags.push_back("--" + name);
  return flags;
}

}  // namespace

Html compile_page(const Compilation& compilation, Format format, const std::string& name) {
  const bool from_onnx = format == Format::Onnx;
  Html lead(R"(<p><code class="quiet">{}</code> {}</p>)", name, name_list(flags_of(compilation.options))), figures;
  if (!compilation.verification.empty()) {
    lead.add(R"(<div class="verdict equal"><b>Verified</b>{}</div>)", paragraphs(compilation.verification));
  }
  if (from_onnx) {
    figures.add(R"(<p class="quiet">“Before” is the ONNX model in Circle's operators, each converted alone.</p>)");
  }
  figures += compared_figures(compilation.source, compilation.model);
  return page(from_onnx ? "onnx2circle" : "circle2circle", file_title(name), lead,
              {{"Before and after", figures},
               norm_section(compilation),
               reasons("Declined", notes_on(Note::Topic::Declined, compilation.journal), "No match was declined."),
               reasons("Transposes left", explain_transposes(compilation.model), "None is left."),
               {"Outline", compared_outlines(compilation.source, compilation.model)}});
}

}  // namespace circlet
