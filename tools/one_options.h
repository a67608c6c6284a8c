#pragma once

#include <string>

#include "tools/command_line.h"
#include "tools/compile.h"

namespace circlet {

/// The options that onnx2circle and circle2circle have from ONE's programs of the same names.
class OneOptions {
 public:
  /// Adds them to `line`. Those that ask for rewrites go into `options`.
  OneOptions(CommandLine& line, Options& options);

  bool mutes_warnings() const { return mute_warnings_; }
  bool saves_ops() const { return save_ops_; }
  /// For --verbose: reports what each pass changes. Otherwise empty.
  Watcher watcher() const;
  /// The model in the form in which the options want it written.
  Model as_stored(Model model) const;

 private:
  bool generate_profile_data_ = false, save_ops_ = false, check_shapes_ = false, mute_warnings_ = false;
  bool verbose_ = false, shuffle_weights_ = false;
  std::string sparse_tensor_, traversal_order_ = "0,1,2,3", format_ = "d,s", block_size_, block_map_ = "0,1";
};

/// For --save_ops: writes PATH.ops, with one operator a line, spelled as in ONE's MLIR dialect.
void write_operator_list(const Model& model, const std::string& path);

}  // namespace circlet
