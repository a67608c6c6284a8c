#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <utility>

#include "support/host.h"
#include "support/mapped_file.h"

namespace circlet {

/// A model's file, on a disk or in memory.
struct ModelSource {
  ModelSource() = default;
  template <std::convertible_to<std::string> Path>
  ModelSource(const Path& path) : name(path) {}  // NOLINT(google-explicit-constructor)
  ModelSource(std::string name, MappedFile bytes) : name(std::move(name)), in_memory(std::move(bytes)) {}

  /// Errors do not name the file.
  MappedFile open() const {
    if (in_memory) return *in_memory;
    before_read(name);
    return MappedFile(name);
  }
  /// The same, but the host hears of the file and of its external data.
  ModelSource watched_by(const Host& host) const {
    ModelSource watched = *this;
    watched.before_read = host.before_read;
    return watched;
  }

  /// What messages call it. On a disk, its path.
  std::string name;
  std::optional<MappedFile> in_memory;
  TextCallback before_read = Host().before_read;
};

}  // namespace circlet
