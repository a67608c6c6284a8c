#include "frontend/onnx/proto/model_files.h"

#include <algorithm>

#include "support/file_format.h"

namespace circlet::from_onnx {
namespace {

namespace fs = std::filesystem;

bool lies_in(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

/// In a Hugging Face cache, the files below REPOSITORY/snapshots are links into REPOSITORY/blobs.
bool lies_in_same_cache(const fs::path& file, fs::path folder) {
  for (; folder.has_relative_path(); folder = folder.parent_path()) {
    if (folder.filename() == "snapshots" && lies_in(file, folder.parent_path() / "blobs")) return true;
  }
  return false;
}

fs::path without_links(const fs::path& path) {
  std::error_code error;
  fs::path resolved = fs::canonical(path, error);
  require(!error, "cannot open it: {}", error.message());
  return resolved;
}

}  // namespace

ModelFiles::ModelFiles(const ModelSource& source) : main_(source.open()), before_read_(source.before_read) {
  if (!source.in_memory) folder_ = fs::path(source.name).replace_filename(".");
  require_format(main_.bytes(), Format::Onnx);
}

const MappedFile& ModelFiles::external(const std::string& location) {
  require(!folder_.empty(), "a model in memory has no folder to find it in: give the path of the model instead");
  const fs::path relative = fs::path(location).lexically_normal();
  require(relative.is_relative() && !lies_in(relative, ".."), "it lies outside the model's folder");
  const fs::path folder = without_links(folder_), file = without_links(folder / relative);
  require(lies_in(file, folder) || lies_in_same_cache(file, folder), "it is a link that leaves the model's folder");
  const MappedFile& data = externals_.try_emplace(file, file.string()).first->second;
  require_fetched(data.bytes());
  return data;
}

void ModelFiles::expand(int64_t stored, int64_t elements) {
  constexpr int64_t elements_per_stored = 1 << 10, allowance = 1 << 28;
  unearned_elements_ += elements - stored * elements_per_stored;
  require<Unsupported>(unearned_elements_ <= allowance, "{} values stand for {} elements, too many to write out",
                       stored, elements);
}

}  // namespace circlet::from_onnx
