#pragma once

#include "interpreter/interpreter.h"
#include "passes/fusion.h"
#include "tools/command_line.h"

namespace circlet {

/// The flags that circle-interpreter and the library share.
struct RunFlags {
  int64_t threads = 1;
  bool reference = false, no_fuse = false;

  bool operator==(const RunFlags&) const = default;

  void check() const {
    constexpr int64_t most_threads = 1024;
    require<UsageError>(threads > 0 && threads <= most_threads, "--threads takes 1 to {}", most_threads);
  }

  /// Fuses `model` unless a flag forbids it. The model must outlive the result.
  Interpreter interpreter_for(Model& model) const {
    if (!no_fuse && !reference) fuse_for_running(model);
    return Interpreter(model, {reference ? Mode::Reference : Mode::Fast, static_cast<int>(threads)});
  }
};

}  // namespace circlet
