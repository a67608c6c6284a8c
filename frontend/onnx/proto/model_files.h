#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "frontend/model_source.h"

namespace circlet::from_onnx {

/// An ONNX file and the files of weights beside it, each mapped once.
class ModelFiles {
 public:
  explicit ModelFiles(const ModelSource& source);

  const MappedFile& main() const { return main_; }
  /// Throws if it is missing or lies outside the model's folder, since a model must not copy any file it likes.
  const MappedFile& external(const std::string& location);
  /// Tells the host of a file of weights, which belongs to the model even if no tensor in it is needed.
  void announce(const std::string& location) const { before_read_(folder_ / location); }
  /// Counts a sparse tensor that is made dense. Throws once they all stand for far more elements than they store.
  void expand(int64_t stored, int64_t elements);

 private:
  MappedFile main_;
  TextCallback before_read_;
  /// Empty for a model in memory.
  std::filesystem::path folder_;
  std::map<std::filesystem::path, MappedFile> externals_;
  int64_t unearned_elements_ = 0;
};

}  // namespace circlet::from_onnx
