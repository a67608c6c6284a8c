#include "passes/engine/pass.h"

#include <set>

#include "ir/progress.h"
#include "ir/verify.h"

namespace circlet {
namespace {

/// Real models settle in a handful. Stopping early is safe, since every pass keeps the values.
constexpr int most_rounds = 32;

bool run_pass(const Pass& pass, Model& model, Journal& journal) {
  bool changed = false;
  for (Graph& graph : model.graphs) {
    if (!pass.run(graph, journal)) continue;
    changed = true;
    in_context(fmt::format("internal error in pass {}", pass.name), [&] { verify(graph); });
  }
  return changed;
}

/// A rule that runs in several stages declines the same match in each.
Journal without_repeated_declines(Journal journal) {
  std::set<std::pair<std::string, std::string>> seen;
  std::erase_if(journal, [&](const Note& note) {
    const std::string place = note.origins.empty() ? "" : note.origins.back();
    return note.topic == Note::Topic::Declined && !seen.emplace(note.text, place).second;
  });
  return journal;
}

}  // namespace

Journal run_stages(const std::vector<Stage>& stages, Model& model, const PassObserver& observer) {
  Journal journal;
  const Progress progress("rewriting", stages.size());
  for (const Stage& stage : stages) {
    const size_t earlier_notes = journal.size();
    for (int round = 0; round < most_rounds; ++round) {
      // What a rule declined counts only if it still stands in the last round.
      journal.erase(std::remove_if(journal.begin() + earlier_notes, journal.end(),
                                   [](const Note& note) { return note.topic == Note::Topic::Declined; }),
                    journal.end());
      bool changed = false;
      for (const Pass& pass : stage) {
        if (!run_pass(pass, model, journal)) continue;
        changed = true;
        if (observer) observer(pass, model);
      }
      if (!changed) break;
    }
    progress.advance();
  }
  return without_repeated_declines(std::move(journal));
}

}  // namespace circlet
