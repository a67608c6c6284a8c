#pragma once

// What --verify does.

#include <functional>
#include <memory>

#include "compare/comparison_report.h"
#include "passes/engine/pass_manager.h"

namespace circlet::driver {

/// The passes changed the values of a model.
class VerificationFailure : public InternalError {
 public:
  VerificationFailure(const std::string& culprit, ComparisonReport report)
      : InternalError(fmt::format("--verify: {} changed the values", culprit)),
        report_(std::make_shared<const ComparisonReport>(std::move(report))) {}
  /// Of the source and the culprit's result, with their first divergence.
  const ComparisonReport& report() const { return *report_; }

 private:
  std::shared_ptr<const ComparisonReport> report_;
};

/// Runs passes on a model, and shows each change to the observer. It does the same on every call.
using Rewriting = std::function<void(Model&, const PassObserver&)>;

/// Returns the report that finds `result`, which `rewrite` made of `source`, equal to it. Throws if the two cannot be
/// compared, and a VerificationFailure that names the responsible pass if they differ.
ComparisonReport verify_rewrite(const Model& source, const Model& result, const Rewriting& rewrite,
                                const CompareOptions& options = {});

}  // namespace circlet::driver
