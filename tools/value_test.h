#pragma once

#include <string>

#include "frontend/import_options.h"
#include "frontend/model_source.h"
#include "interpreter/compare/examination.h"

namespace circlet {

/// `first` is needed, and `second` or `data`.
struct ValueTestFiles {
  ModelSource first;
  /// The model that must equal the first. Without it the first must give stored outputs.
  ModelSource second = {};
  /// Stored inputs, and the outputs unless they lie beside those: see data_sets.h.
  std::string data = {};
  std::string expected = {};
  /// The sizes and the part of the first model that are compared.
  ImportOptions import = {};
};

/// If two models differ, it also finds where they part, and if it `profiles` it measures the error along the graph.
/// Throws if a file cannot be read or a model cannot be run.
Examination value_test(const ValueTestFiles& files, const CompareOptions& options = {}, bool profiles = false);

/// Writes the input that showed a fault into FOLDER/whole, and a.circle, b.circle and an input on which they differ
/// into the folder itself. Those are cut down to where they part if that is enough to show the fault.
void save_fault(const Examination& examination, const std::string& folder);

}  // namespace circlet
