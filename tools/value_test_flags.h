#pragma once

#include <map>
#include <string>
#include <vector>

#include "tools/import_flags.h"
#include "tools/report/report_file.h"
#include "tools/value_test.h"

namespace circlet {

/// The flags that value-test and the library share, and the work that they ask for.
class ValueTestFlags {
 public:
  struct Result {
    Outcome outcome;
    /// What the tool prints, and what it prints with --json.
    std::string text, json;
  };

  /// Adds the flags to `line`, which fills in this object.
  explicit ValueTestFlags(CommandLine& line);

  /// `second` has no name if there is none. `show` gets the result before any file is saved, which may fail.
  void run(const ModelSource& first, const ModelSource& second, const Notify& notify,
           const std::function<void(const Result&)>& show) const;

 private:
  CompareOptions checked_options() const;
  /// If it throws, the report says why.
  Examination examined(const ValueTestFiles& files, const CompareOptions& options) const;

  std::string data_, expected_, save_;
  CompareOptions options_{.threads = all_cores()};
  bool json_ = false;
  ReportFile report_;
  std::map<std::string_view, bool> prints_;
  /// Made last, so that --help lists its flags last.
  std::optional<ImportFlags> import_;
};

}  // namespace circlet
