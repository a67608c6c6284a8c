#include "tools/value_test.h"

#include <charconv>
#include <filesystem>
#include <map>

#include "frontend/read.h"
#include "ir/channels_last.h"

namespace circlet {
namespace {

/// The entries of `folder` whose name is `prefix`, a number and `suffix`, by that number.
std::map<int64_t, std::string> numbered_entries(const std::string& folder, const std::string& prefix,
                                                const std::string& suffix) {
  std::error_code error;
  const std::filesystem::directory_iterator entries(folder, error);
  require(!error, "{}: {}", folder, error.message());
  std::map<int64_t, std::string> paths;
  for (const std::filesystem::path& path : entries) {
    const std::string name = path.filename();
    int64_t number = 0;
    if (!name.starts_with(prefix)) continue;
    const auto [rest, failure] = std::from_chars(name.data() + prefix.size(), name.data() + name.size(), number);
    if (failure == std::errc() && rest == suffix) paths[number] = path;
  }
  return paths;
}

std::vector<Tensor> read_stored_tensors(const std::string& folder, const std::string& prefix) {
  std::vector<Tensor> tensors;
  for (const auto& [number, path] : numbered_entries(folder, prefix, ".pb")) {
    require(number == std::ssize(tensors), "{}: {}{}.pb is missing", folder, prefix, tensors.size());
    tensors.push_back(read_tensor_proto(path));
  }
  return tensors;
}

std::vector<DataSet> read_data_sets(const std::string& root) {
  std::map<int64_t, std::string> folders = numbered_entries(root, "test_data_set_", "");
  if (folders.empty()) folders = {{0, root}};
  std::vector<DataSet> sets;
  for (const auto& [number, folder] : folders) {
    DataSet set{folder, read_stored_tensors(folder, "input_"), read_stored_tensors(folder, "output_")};
    require(!set.inputs.empty() || !set.outputs.empty(), "{}: it holds no input_0.pb, output_0.pb or test_data_set_0",
            folder);
    sets.push_back(std::move(set));
  }
  return sets;
}

Model read_in_source_layout(const std::string& path, const ImportOptions& import) {
  Model model = read_model(path, import);
  in_context(path, [&] { restore_source_layout(model); });
  return model;
}

}  // namespace

Comparison value_test(const ValueTestFiles& files, const CompareOptions& options) {
  const Model first = read_in_source_layout(files.first, files.import);
  if (files.second.empty()) return compare_with_data({files.first, first}, read_data_sets(files.data), options);
  const Model second = read_in_source_layout(files.second, {.notify = files.import.notify});
  return compare_models({files.first, first}, {files.second, second}, options,
                        files.data.empty() ? std::vector<DataSet>() : read_data_sets(files.data));
}

}  // namespace circlet
