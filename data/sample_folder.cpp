#include "data/sample_folder.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "data/numbered_files.h"
#include "frontend/read.h"
#include "support/file_format.h"
#include "support/text.h"

namespace circlet {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<std::string>;

bool comes_before(const std::string& a, const std::string& b) { return strverscmp(a.c_str(), b.c_str()) < 0; }

/// Without hidden ones.
Paths entries_of(const std::string& folder) {
  std::error_code error;
  Paths paths;
  for (const fs::path& path : fs::directory_iterator(folder, error)) {
    if (!path.filename().string().starts_with('.')) paths.push_back(path);
  }
  require(!error, "{}: cannot open it: {}", folder, error.message());
  std::ranges::sort(paths, comes_before);
  return paths;
}

bool is_folder(const std::string& path) {
  std::error_code error;
  return fs::is_directory(path, error);
}

bool is_test_data_set(const fs::path& path) {
  return path.filename().string().starts_with("test_data_set_") && is_folder(path);
}

bool has_numbered_files(const fs::path& folder) {
  return !tensor_file_at(folder / "input_0").empty() || !tensor_file_at(folder / "output_0").empty();
}

bool is_numbered_file(const fs::path& path, std::string_view prefix) {
  const std::string stem = path.stem();
  return stem.starts_with(prefix) && stem.size() > prefix.size() &&
         stem.find_first_not_of("0123456789", prefix.size()) == stem.npos;
}

std::string suffix_of(const fs::path& path) { return lowercase(path.extension().string()); }

bool has_sample_suffix(const std::string& path) {
  return std::set<std::string>{".npy", ".npz", ".pb", ".h5", ".bin", ".raw"}.contains(suffix_of(path));
}

/// What the start and the size of a file say about it.
struct Glance {
  Glance(const std::string& path, std::optional<int64_t> sample_size) {
    std::error_code error;
    if (!fs::is_regular_file(path, error)) return;
    std::string start(512, '\0');
    start.resize(std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start)).gcount());
    const auto bytes = std::as_bytes(std::span(start));
    is_file = true;
    has_header = looks_like(bytes, Format::Npy) || looks_like(bytes, Format::Hdf5);
    is_text = !start.empty() && std::ranges::all_of(start, [](unsigned char c) { return c >= ' ' || std::isspace(c); });
    has_sample_size = static_cast<int64_t>(fs::file_size(path, error)) == sample_size;
  }

  bool is_file = false, has_header = false, is_text = false, has_sample_size = false;
};

class FolderSearch {
 public:
  FolderSearch(const SamplePorts& ports, bool numbers_samples, PassedOver& passed_over)
      : prefix_(ports.kind == PortKind::Input ? "input_" : "output_"),
        ports_(ports),
        numbers_samples_(numbers_samples),
        passed_over_(passed_over) {
    try_input([&] { sample_size_ = raw_size(ports.types); });
  }

  /// A folder's own samples, or else those of its subfolders.
  void search(const std::string& folder) {
    if (!searched_.insert(fs::canonical(folder)).second) return pass_over(folder);
    const Paths entries = entries_of(folder);
    if (std::ranges::any_of(entries, is_test_data_set)) return in_test_data_sets(entries);
    if (has_numbered_files(folder)) return in_numbered_files(folder, entries, numbers_samples_);
    const size_t before = found.size();
    in_files(entries);
    const bool has_own = found.size() > before;
    for (const std::string& path : entries) {
      if (is_folder(path)) has_own ? pass_over(path) : search(path);
    }
  }

  void take_strays(bool (*is_sample)(const std::string&)) {
    for (const std::string& path : strays) {
      if (!is_sample(path)) continue;
      passed_over_.erase(quote(path));
      found.push_back({path, {path}});
    }
  }

  std::vector<SampleFiles> found;
  /// Whatever files were passed over.
  Paths strays;

 private:
  void pass_over(const std::string& path) { passed_over_.insert(quote(path)); }

  /// In this layout the model lies beside the data, which is worth no notice.
  void pass_over_if_data(const std::string& path) {
    if (is_folder(path) || has_sample_suffix(path)) pass_over(path);
  }

  void in_test_data_sets(const Paths& entries) {
    for (const std::string& path : entries)
      is_test_data_set(path) ? in_numbered_files(path, entries_of(path), false) : pass_over_if_data(path);
  }

  void in_numbered_files(const fs::path& folder, const Paths& entries, bool are_samples) {
    Paths files = are_samples ? entries : numbered_tensor_files(folder / prefix_);
    std::erase_if(files, [&](const fs::path& path) {
      return !is_numbered_file(path, prefix_) || path != tensor_file_at(folder / path.stem());
    });
    for (const std::string& path : entries) {
      if (std::ranges::binary_search(files, path, comes_before)) continue;
      if (is_numbered_file(path, prefix_)) pass_over(path);
      if (!is_numbered_file(path, "input_") && !is_numbered_file(path, "output_")) pass_over_if_data(path);
    }
    if (are_samples && files.size() > 1) {
      for (const std::string& path : files) found.push_back({path, {path}});
      return;
    }
    if (ports_.kind == PortKind::Input && files.size() > ports_.types.size()) files = named_as_ports(folder, files);
    found.push_back({folder, files, true});
  }

  /// An exporter drops the inputs that a model does not read, but their data is often stored all the same.
  Paths named_as_ports(const fs::path& folder, const Paths& files) {
    Paths names, chosen;
    for (const std::string& path : files) names.push_back(path.ends_with(".pb") ? name_of_tensor_proto(path) : "");
    for (const std::string& port : ports_.names) {
      require(!port.empty() && std::ranges::count(names, port) == 1,
              "{}: it holds input_0 to input_{}, but the model takes {} inputs: if these are several samples, give "
              "each a folder or an .npz file",
              folder.string(), files.size() - 1, ports_.types.size());
      chosen.push_back(files[std::ranges::find(names, port) - names.begin()]);
    }
    for (const std::string& name : names) {
      if (std::ranges::count(ports_.names, name) == 0) passed_over_.insert("tensor " + quote(name));
    }
    return chosen;
  }

  /// Raw bytes may have any suffix. Once a file shows that a suffix is that of samples, a damaged one is no stray.
  void in_files(const Paths& entries) {
    std::vector<Glance> glances;
    std::set<std::string> raw_suffixes;
    for (const std::string& path : entries) {
      const Glance& file = glances.emplace_back(path, sample_size_);
      if (file.has_sample_size && !file.is_text) raw_suffixes.insert(suffix_of(path));
    }
    for (size_t i = 0; i < entries.size(); ++i) {
      const std::string& path = entries[i];
      const Glance& file = glances[i];
      if (is_folder(path)) continue;
      const bool is_raw =
          file.is_file && raw_suffixes.contains(suffix_of(path)) && (file.has_sample_size || !file.is_text);
      if (has_sample_suffix(path) || file.has_header || is_raw) {
        found.push_back({path, {path}});
      } else {
        pass_over(path);
        if (file.is_file) strays.push_back(path);
      }
    }
  }

  std::string prefix_;
  const SamplePorts& ports_;
  bool numbers_samples_;
  PassedOver& passed_over_;
  std::optional<int64_t> sample_size_;
  /// A link may lead back to one of them.
  std::set<fs::path> searched_;
};

}  // namespace

std::string tensor_file_at(const std::string& stem) {
  for (const char* suffix : {".pb", ".npy", "", ".bin", ".raw"}) {
    if (std::error_code error; fs::is_regular_file(stem + suffix, error)) return stem + suffix;
  }
  return "";
}

std::vector<std::string> numbered_tensor_files(const std::string& prefix) {
  Paths files;
  for (std::string path; !(path = tensor_file_at(prefix + std::to_string(files.size()))).empty();)
    files.push_back(path);
  require(tensor_file_at(prefix + std::to_string(files.size() + 1)).empty(), "{}{} is missing", prefix, files.size());
  return files;
}

bool holds_test_data(const std::string& folder) {
  return is_folder(folder) && (has_numbered_files(folder) || std::ranges::any_of(entries_of(folder), is_test_data_set));
}

std::vector<SampleFiles> sample_files_in(const std::string& folder, const SamplePorts& ports, bool numbers_samples,
                                         PassedOver& passed_over) {
  FolderSearch search(ports, numbers_samples, passed_over);
  search.search(folder);
  // Beside arrays, a picture or a sound is only what they were made from.
  if (search.found.empty() && ports.kind == PortKind::Input) search.take_strays(is_media_path);
  if (!search.found.empty()) return std::move(search.found);
  // With no sample to go by, each file is tried as one, and so tells what is wrong with it.
  require(!search.strays.empty(), "{}: it holds no {}_0.pb, test_data_set_0 or other file", folder,
          ports.kind == PortKind::Input ? "input" : "output");
  search.take_strays([](const std::string&) { return true; });
  return std::move(search.found);
}

}  // namespace circlet
