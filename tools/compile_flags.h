#pragma once

#include <functional>
#include <string>

#include "tools/import_flags.h"
#include "tools/one_options.h"
#include "tools/report/report_file.h"

namespace circlet {

/// The flags that onnx2circle, circle2circle and the library share, and the work that they ask for.
class CompileFlags {
 public:
  /// Adds the flags to `line`, which fills in this object.
  explicit CompileFlags(CommandLine& line);

  /// Compiles `source`, and gives `store` the model as it is to be written. Returns what the tools print.
  std::string run(const ModelSource& source, Format format, const Notify& notify,
                  const std::function<void(const Model&)>& store) const;
  /// Whether a list of its operators is to be saved in place of the model.
  bool saves_ops() const { return one_.saves_ops(); }
  const ReportFile& report() const { return report_; }

 private:
  Options options_;
  bool explain_ = false, verify_ = false;
  /// Made in its turn, since --help lists flags in the order in which they were added.
  std::optional<ImportFlags> import_;
  OneOptions one_;
  ReportFile report_;
};

/// A Circle file never takes the place of an ONNX model, which may be its owner's only copy.
void require_replaceable(const std::string& output);

}  // namespace circlet
