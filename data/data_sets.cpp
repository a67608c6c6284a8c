#include "data/data_sets.h"

#include <algorithm>
#include <filesystem>

#include "data/file_list.h"
#include "data/hdf5.h"
#include "data/npy.h"
#include "data/numbered_files.h"
#include "frontend/read.h"
#include "ir/build/ports.h"
#include "support/file_format.h"
#include "support/mapped_file.h"
#include "support/text.h"

namespace circlet {
namespace {

namespace fs = std::filesystem;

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
  SampleReader(const Graph& graph, PortKind kind, const Host& host)
      : kind_(kind == PortKind::Input ? "input" : "output"), host_(host) {
    for (const auto& [name, value] : ports_of(graph, kind)) {
      names_.push_back(name);
      types_.push_back(value->type);
    }
  }

  void read(const std::string& path, const SampleVisitor& visit) const {
    if (fs::is_directory(path)) return in_folder(path, visit);
    if (!fs::exists(path)) {
      require(!tensor_file_at(path + "0").empty(), "{0}: there is no such file or folder, and no {0}0", path);
      return visit({path, numbered(path)}, 1);
    }
    const MappedFile file = in_context(path, [&] { return MappedFile(path); });
    if (looks_like(file.bytes(), Format::Hdf5) || path.ends_with(".h5")) return in_hdf5(path, visit);
    const std::string suffix = lowercase(fs::path(path).extension().string());
    if (suffix == ".txt" || suffix == ".lst" || suffix == ".list") return in_list(path, as_text(file.bytes()), visit);
    visit({path, read_tensor_file(path, types_)}, 1);
  }

  std::vector<DataSet> read(const std::string& path) const {
    std::vector<DataSet> sets;
    read(path, [&](DataSet sample, int64_t) { sets.push_back(std::move(sample)); });
    return sets;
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
    if (is_npz_path(path)) return read_npz(path, names_);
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

  void in_folder(const std::string& root, const SampleVisitor& visit) const {
    const std::vector<std::string> folders = test_data_folders(root);
    for (const std::string& folder : folders)
      visit({folder, numbered(fs::path(folder) / (kind_ + "_"))}, std::ssize(folders));
    if (!folders.empty()) return;
    std::vector<std::string> files = entries_of(root);
    std::erase_if(files, [](const std::string& path) { return !fs::is_regular_file(path); });
    require(!files.empty(), "{}: it holds no {}_0.pb, test_data_set_0 or other file", root, kind_);
    for (const std::string& path : files) visit({path, read_tensor_file(path, types_)}, std::ssize(files));
  }

  void in_hdf5(const std::string& path, const SampleVisitor& visit) const {
    host_.before_read(path);
    int64_t index = 0;
    read_hdf5(path, [&](Hdf5Sample sample) {
      const std::string name = fmt::format("{}, sample {}", path, index++);
      for (size_t i = 0; sample.is_raw && i < std::min(sample.tensors.size(), types_.size()); ++i) {
        sample.tensors[i] = in_context(name, [&] { return from_raw(sample.tensors[i].bytes(), type_at(i))[0]; });
      }
      visit({name, std::move(sample.tensors)}, sample.count);
    });
  }

  /// ONE's list file: a sample on each line, as one file for each port.
  void in_list(const std::string& path, std::string_view text, const SampleVisitor& visit) const {
    host_.before_read(path);
    const std::vector<ListLine> lines =
        in_context(path, [&] { return parse_file_list(text, fs::path(path).parent_path()); });
    for (const ListLine& line : lines) {
      const std::vector<std::string>& files = line.files;
      DataSet sample{fmt::format("{}, line {}", path, line.number), {}};
      for (size_t i = 0; i < files.size(); ++i) {
        const auto read = [&, &file = files[i]] {
          return read_tensor_file(file, files.size() == 1 ? std::span(types_) : type_at(i));
        };
        sample.inputs = concatenated(std::move(sample.inputs), in_context(sample.name, read));
      }
      visit(std::move(sample), std::ssize(lines));
    }
  }

  std::string kind_;
  const Host& host_;
  std::vector<std::string> names_;
  std::vector<Type> types_;
};

}  // namespace

std::vector<DataSet> read_data_sets(const Graph& graph, const std::string& path, bool with_outputs,
                                    const std::string& expected, const Host& host) {
  std::vector<DataSet> sets = SampleReader(graph, PortKind::Input, host).read(path);
  if (!with_outputs) return sets;
  require(!expected.empty() || !SampleReader::test_data_folders(path).empty(),
          "{}: it holds no outputs to compare with: give a second model, or --expected", path);
  std::vector<DataSet> outputs = SampleReader(graph, PortKind::Output, host).read(expected.empty() ? path : expected);
  require(outputs.size() == sets.size(), "{} holds {} samples, but {} holds {}", path, sets.size(), expected,
          outputs.size());
  for (size_t i = 0; i < sets.size(); ++i) sets[i].outputs = std::move(outputs[i].inputs);
  return sets;
}

SampleSource samples_at(const std::string& path, const Host& host) {
  return [=](const Graph& graph, const SampleVisitor& visit) {
    SampleReader(graph, PortKind::Input, host).read(path, visit);
  };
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

std::vector<Tensor> as_imported(std::vector<Tensor> stored, const std::vector<const Value*>& ports) {
  for (size_t i = 0; i < std::min(stored.size(), ports.size()); ++i) {
    const bool is_replaced = stored[i].dtype() == DType::BF16 || stored[i].dtype() == DType::F64;
    if (is_replaced && ports[i]->type.dtype == DType::F32) stored[i] = stored[i].converted(DType::F32);
    if (stored[i].dtype() == DType::I64 && ports[i]->type.dtype == DType::I32) {
      const Tensor narrow = stored[i].converted(DType::I32);
      require(narrow.to_ints() == stored[i].to_ints(), "the data for {} does not fit its type, int32",
              quote(ports[i]->name));
      stored[i] = narrow;
    }
  }
  return stored;
}

}  // namespace circlet
