#include "tools/verification.h"

#include <algorithm>

#include "ir/channels_last.h"
#include "tools/value_test_report.h"

namespace circlet {
namespace {

Model in_source_layout(const Model& model) {
  Model copy = model.clone();
  restore_source_layout(copy);
  return copy;
}

Examination examine_rewritten(const Model& source, const Model& rewritten, const CompareOptions& options) {
  return examine({"the source", in_source_layout(source)}, {"the result", in_source_layout(rewritten)}, options);
}

struct Snapshot {
  std::string pass;
  Model model;
};

/// Rewrites anew and bisects for a pass that found the model equal to its source and left it different.
/// That pass's result is the one to look into, since later passes only blur it.
std::string blame(const Model& source, const Rewriting& rewrite, Examination examination,
                  const CompareOptions& options) {
  std::vector<Snapshot> snapshots;
  Model model = source.clone();
  rewrite(model, [&](const Pass& pass, const Model& now) { snapshots.push_back({pass.name, now.clone()}); });
  const auto culprit = std::ranges::partition_point(snapshots, [&](const Snapshot& snapshot) {
    Examination then = examine_rewritten(source, snapshot.model, options);
    if (!then.fault) return true;
    examination = std::move(then);
    return false;
  });
  examination.locate(options);
  std::string report = value_test_report(examination);
  report.pop_back();
  return fmt::format("{} changed the values (A is the source, B the result)\n{}",
                     culprit == snapshots.end() ? "a step outside the passes" : "pass " + culprit->pass, report);
}

}  // namespace

Examination rewrite_verified(Model& model, const Rewriting& rewrite, const CompareOptions& options) {
  const Model source = model.clone();
  rewrite(model, {});
  Examination examination =
      in_context("--verify cannot run the model", [&] { return examine_rewritten(source, model, options); });
  if (examination.fault) fail("--verify: {}", blame(source, rewrite, std::move(examination), options));
  if (examination.outcome() == Outcome::Equal) return examination;
  const std::string& why = examination.comparison.trials[0].why_skipped;
  fail("--verify found no input on which to compare every output{}; without it, give your own to value-test --data",
       why.empty() ? "" : " (" + why + ")");
}

}  // namespace circlet
