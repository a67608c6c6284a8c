#pragma once

#include "passes/options.h"
#include "support/overall_progress.h"

namespace circlet {

/// Empty unless the options ask for long work.
std::span<const OverallProgress::Stage> quantization_stages(const PipelineOptions& options);

}  // namespace circlet
