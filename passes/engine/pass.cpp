#include "passes/engine/pass.h"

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
  return journal;
}

}  // namespace circlet
