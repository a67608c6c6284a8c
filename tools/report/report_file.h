#pragma once

#include <string>
#include <vector>

#include "tools/command_line.h"
#include "tools/report/html.h"

namespace circlet {

/// The option --report, and the file that it names.
class ReportFile {
 public:
  /// `line` fills in this object, which must then stay where it is.
  void add_option(CommandLine& line);

  bool is_wanted() const { return !path_.empty(); }
  // Checks for before the work, which pass if no report is wanted.
  /// Throws if it cannot be written, or would take the place of one of the `inputs` or of anything but a page.
  void require_writable(const std::vector<std::string>& inputs) const;
  /// Throws if it is the file at `other`, which need not exist yet.
  void require_apart_from(const std::string& other) const;

  void write(const Html& page) const;

 private:
  std::string path_;
};

}  // namespace circlet
