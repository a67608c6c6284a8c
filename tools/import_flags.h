#pragma once

#include <string_view>

#include "frontend/import_options.h"
#include "tools/command_line.h"

namespace circlet {

/// Parses `a[1,3], b[2]`. Throws UsageError.
InputShapes parse_input_shapes(std::string_view text);

using Notify = decltype(ImportOptions::notify);

/// Options that change nothing, and print notices on stderr.
ImportOptions printing_notices();

/// The flags that fill in ImportOptions. Each list may be given in several parts.
class ImportFlags {
 public:
  /// Adds the flags to `line`, which fills in this object.
  explicit ImportFlags(CommandLine& line);
  ImportFlags(const ImportFlags&) = delete;
  ImportFlags& operator=(const ImportFlags&) = delete;

  /// Throws UsageError.
  ImportOptions parsed() const;

 private:
  std::vector<std::string> input_shapes_, dims_, inputs_, outputs_, keep_ops_;
  bool single_batch_ = false;
};

}  // namespace circlet
