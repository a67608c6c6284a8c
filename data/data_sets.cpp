#include "data/data_sets.h"

#include <algorithm>
#include <filesystem>

#include "data/hdf5.h"
#include "data/npy.h"
#include "data/numbered_files.h"
#include "frontend/read.h"
#include "support/file_format.h"
#include "support/mapped_file.h"

namespace circlet {
namespace {

namespace fs = std::filesystem;

/// The tensors for all inputs, or for all outputs.
struct Sample {
  std::string name;
  std::vector<Tensor> tensors;
};

/// STEM, with any of the suffixes that a tensor's file has. Empty if there is no such file.
std::string tensor_file_at(const std::string& stem) {
  for (const char* suffix : {".pb", ".npy", "", ".bin", ".raw"}) {
    if (fs::is_regular_file(stem + suffix)) return stem + suffix;
  }
  return "";
}

/// Reads the inputs of a graph, or its outputs.
class SampleReader {
 public:
  SampleReader(std::string kind, const std::vector<const Value*>& ports, const Host& host)
      : kind_(std::move(kind)), host_(host) {
    for (const Value* port : ports) types_.push_back(port->type);
  }

  std::vector<Sample> read(const std::string& path) const {
    if (fs::is_directory(path)) return in_folder(path);
    if (!fs::exists(path)) {
      require(!tensor_file_at(path + "0").empty(), "{0}: there is no such file or folder, and no {0}0", path);
      return {{path, numbered(path)}};
    }
    const MappedFile file = in_context(path, [&] { return MappedFile(path); });
    const bool is_hdf5 = looks_like(file.bytes(), Format::Hdf5) || path.ends_with(".h5");
    return is_hdf5 ? in_hdf5(path) : std::vector<Sample>{{path, read_tensor_file(path, types_)}};
  }

  /// The folders of ONNX's layout, which hold inputs and outputs side by side. None for any other layout.
  static std::vector<std::string> test_data_folders(const std::string& root) {
    if (!fs::is_directory(root)) return {};
    std::vector<std::string> folders = entries_of(root);
    std::erase_if(folders,
                  [](const fs::path& path) { return !path.filename().string().starts_with("test_data_set_"); });
    const auto holds = [&](const char* stem) { return !tensor_file_at(fs::path(root) / stem).empty(); };
    return folders.empty() && (holds("input_0") || holds("output_0")) ? std::vector{root} : folders;
  }

 private:
  /// One tensor that has its own type, or raw ones of `types`.
  std::vector<Tensor> read_tensor_file(const std::string& path, std::span<const Type> types) const {
    host_.before_read(path);
    if (path.ends_with(".pb")) return {read_tensor_proto(path)};
    const MappedFile file = in_context(path, [&] { return MappedFile(path); });
    if (path.ends_with(".npy") || looks_like(file.bytes(), Format::Npy)) return {read_npy(path)};
    return in_context(path, [&] { return from_raw(file.bytes(), types); });
  }

  /// Shorter names first, so that 9 comes before 10.
  static std::vector<std::string> entries_of(const std::string& folder) {
    std::vector<std::string> paths;
    for (const fs::path& path : fs::directory_iterator(folder)) {
      if (!path.filename().string().starts_with('.')) paths.push_back(path);
    }
    std::ranges::sort(paths, {}, [](const std::string& path) { return std::pair(path.size(), path); });
    return paths;
  }

  /// Reads past the graph's count where it can, so that a surplus is noticed.
  std::vector<Tensor> numbered(const std::string& prefix) const {
    std::vector<Tensor> tensors;
    for (std::string path; !(path = tensor_file_at(prefix + std::to_string(tensors.size()))).empty();) {
      require(tensors.size() < types_.size() || path.ends_with(".pb") || path.ends_with(".npy"),
              "{}: the model has only {} {}s", path, types_.size(), kind_);
      tensors.push_back(read_tensor_file(path, type_at(tensors.size()))[0]);
    }
    require(tensor_file_at(prefix + std::to_string(tensors.size() + 1)).empty(), "{}{} is missing", prefix,
            tensors.size());
    return tensors;
  }

  std::span<const Type> type_at(size_t position) const {
    return position < types_.size() ? std::span(types_).subspan(position, 1) : std::span<const Type>();
  }

  std::vector<Sample> in_folder(const std::string& root) const {
    std::vector<Sample> samples;
    for (const std::string& folder : test_data_folders(root)) {
      samples.push_back({folder, numbered(fs::path(folder) / (kind_ + "_"))});
    }
    if (!samples.empty()) return samples;
    for (const std::string& path : entries_of(root)) {
      if (fs::is_regular_file(path)) samples.push_back({path, read_tensor_file(path, types_)});
    }
    require(!samples.empty(), "{}: it holds no {}_0.pb, test_data_set_0 or other file", root, kind_);
    return samples;
  }

  std::vector<Sample> in_hdf5(const std::string& path) const {
    host_.before_read(path);
    const Hdf5Samples file = read_hdf5(path);
    require(!file.samples.empty(), "{}: it holds no sample", path);
    std::vector<Sample> samples;
    for (std::vector<Tensor> tensors : file.samples) {
      const std::string name = fmt::format("{}, sample {}", path, samples.size());
      for (size_t i = 0; file.is_raw && i < std::min(tensors.size(), types_.size()); ++i) {
        tensors[i] = in_context(name, [&] { return from_raw(tensors[i].bytes(), type_at(i))[0]; });
      }
      samples.push_back({name, std::move(tensors)});
    }
    return samples;
  }

  std::string kind_;
  const Host& host_;
  std::vector<Type> types_;
};

}  // namespace

std::vector<DataSet> read_data_sets(const Graph& graph, const std::string& path, bool with_outputs,
                                    const std::string& expected, const Host& host) {
  std::vector<DataSet> sets;
  for (Sample& sample : SampleReader("input", graph.inputs(), host).read(path)) {
    sets.push_back({sample.name, std::move(sample.tensors)});
  }
  if (!with_outputs) return sets;
  require(!expected.empty() || !SampleReader::test_data_folders(path).empty(),
          "{}: it holds no outputs to compare with: give a second model, or --expected", path);
  std::vector<const Value*> results;
  for (const Output& output : graph.outputs()) results.push_back(output.value);
  std::vector<Sample> outputs = SampleReader("output", results, host).read(expected.empty() ? path : expected);
  require(outputs.size() == sets.size(), "{} holds {} samples, but {} holds {}", path, sets.size(), expected,
          outputs.size());
  for (size_t i = 0; i < sets.size(); ++i) sets[i].outputs = std::move(outputs[i].tensors);
  return sets;
}

void write_inputs(const std::vector<Tensor>& inputs, const std::string& folder, const Host& host) {
  std::error_code error;
  fs::create_directories(folder, error);
  require(!error, "{}: {}", folder, error.message());
  const auto path = [&](size_t position) { return fs::path(folder) / fmt::format("input_{}.npy", position); };
  for (size_t i = 0; fs::exists(path(i)); ++i) in_context(path(i).string(), [&] { host.before_write(path(i)); });
  for (size_t i = 0; i < inputs.size(); ++i) write_npy(inputs[i], path(i), host);
  for (size_t stale = inputs.size(); fs::remove(path(stale));) ++stale;
}

}  // namespace circlet
