#pragma once

// Targets as TOML files. docs/target-files.md defines the keys, and builtin/ holds the files that are embedded.

#include <string>
#include <string_view>

#include "target/target.h"

namespace circlet {

inline constexpr const char* default_target = "one";
inline constexpr const char* default_tflite_target = "litert";
inline constexpr const char* default_onnx_target = "onnx";

/// A built-in target by its name, or the file at a path that ends in ".toml". Throws UsageError for another name, and
/// InvalidInput, with the line and the key, for a mistake in a file.
std::shared_ptr<const Target> load_target(const std::string& name);

/// Throws UsageError if there is none of that name.
std::string_view builtin_target_file(std::string_view name);

}  // namespace circlet
