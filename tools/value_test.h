#pragma once

#include <string>

#include "frontend/import_options.h"
#include "interpreter/compare/compare.h"

namespace circlet {

/// Paths. `first` is needed, and at least one of the others.
struct ValueTestFiles {
  std::string first;
  /// The model that must equal the first. Without it the first must give the outputs of `data`.
  std::string second = {};
  /// A folder with input_N.pb and output_N.pb, or one whose test_data_set_N folders are such.
  std::string data = {};
  /// The sizes and the part of the first model that are compared.
  ImportOptions import = {};
};

/// Throws if a file cannot be read or a model cannot be run.
Comparison value_test(const ValueTestFiles& files, const CompareOptions& options = {});

/// A table of the outputs, a line for each thing that needs explaining, and the outcome as the last line.
std::string value_test_report(const Comparison& comparison);

}  // namespace circlet
