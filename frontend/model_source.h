#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <utility>

#include "support/mapped_file.h"

namespace circlet {

/// A model's file, on a disk or in memory.
struct ModelSource {
  ModelSource() = default;
  template <std::convertible_to<std::string> Path>
  ModelSource(const Path& path) : name(path) {}  // NOLINT(google-explicit-constructor)
  ModelSource(std::string name, MappedFile bytes) : name(std::move(name)), in_memory(std::move(bytes)) {}

  /// Errors do not name the file.
  MappedFile open() const { return in_memory ? *in_memory : MappedFile(name); }

  /// What messages call it. On a disk, its path.
  std::string name;
  std::optional<MappedFile> in_memory;
};

}  // namespace circlet
