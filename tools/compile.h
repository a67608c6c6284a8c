#pragma once

// What onnx2circle and circle2circle do, as a function.

#include <string>

#include "frontend/format.h"
#include "frontend/import_options.h"
#include "frontend/model_source.h"
#include "passes/optimize.h"

namespace circlet {

struct Compilation {
  Model model;
  /// As it was read.
  Model source;
  /// With the target that was taken.
  Options options;
  Journal journal;
  /// What --verify found, in words.
  std::string verification;
};

/// Makes the observer of the passes from the model as it was read.
using Watcher = std::function<PassObserver(const Model&)>;

/// Reads a file and optimizes it. For ONNX, the target is "one" unless the options name another.
/// If it `verifies`, it throws unless the values held.
Compilation compile(const ModelSource& source, Format format, Options options, const ImportOptions& import = {},
                    const Watcher& watcher = {}, bool verifies = false);

}  // namespace circlet
