#include "driver/verification.h"

#include <algorithm>

#include "compare/decoding.h"
#include "compare/quantized/float_twin.h"
#include "ir/metadata/channels_last.h"
#include "passes/finalize/signatures.h"

namespace circlet::driver {
namespace {

Model in_source_layout(const Model& model) {
  Model copy = model.clone();
  restore_source_layout(copy);
  return copy;
}

ComparisonReport compare_rewritten(const Model& source, const Model& rewritten, const CompareOptions& options) {
  Model a = in_source_layout(source), b = in_source_layout(rewritten);
  if (is_decoder_and_its_step(a, b))
    return {compare_decoding({"the source", a}, {"the result", b}, {}, options).comparison};
  widen_ports_alike(a.main(), b.main());
  // --input_type and --output_type change them.
  if (!have_ports_alike(a.main(), b.main())) use_float_ports(a.main()), use_float_ports(b.main());
  return compare_and_probe({"the source", a}, {"the result", b}, options);
}

struct Snapshot {
  std::string pass;
  Model model;
};

/// Reruns the passes and bisects for a pass that found the model equal to its source and left it different.
/// That pass's result is the one to look into, since later passes only blur it.
VerificationFailure blame(const Model& source, const Rewriting& rewrite, ComparisonReport report,
                          const CompareOptions& options) {
  std::vector<Snapshot> snapshots;
  Model model = source.clone();
  rewrite(model, [&](const Phase&, const Pass& pass, const Model& now) {
    unpin_signature_tensors(snapshots.emplace_back(Snapshot{pass.name, now.clone()}).model);
  });
  const auto culprit = std::ranges::partition_point(snapshots, [&](const Snapshot& snapshot) {
    ComparisonReport then = compare_rewritten(source, snapshot.model, options);
    if (then.outcome() != Outcome::Different) return true;
    report = std::move(then);
    return false;
  });
  report.locate(options);
  return {culprit == snapshots.end() ? "a step outside the passes" : "pass " + culprit->pass, std::move(report)};
}

}  // namespace

ComparisonReport verify_rewrite(const Model& source, const Model& result, const Rewriting& rewrite,
                                const CompareOptions& options) {
  ComparisonReport report =
      in_context("--verify cannot run the model", [&] { return compare_rewritten(source, result, options); });
  if (report.outcome() == Outcome::Different) throw blame(source, rewrite, std::move(report), options);
  if (report.outcome() == Outcome::Equal) return report;
  const std::string& why = report.comparison.samples[0].why_skipped;
  fail("--verify found no input on which to compare every output{}; without it, give your own to value-test --data",
       why.empty() ? "" : " (" + why + ")");
}

}  // namespace circlet::driver
