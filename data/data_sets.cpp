#include "data/data_sets.h"

#include <algorithm>
#include <filesystem>

#include "data/file_list.h"
#include "data/hdf5.h"
#include "data/npy.h"
#include "data/numbered_files.h"
#include "data/sample_folder.h"
#include "frontend/read.h"
#include "support/file_format.h"
#include "support/mapped_file.h"
#include "support/text.h"

namespace circlet {
namespace {

namespace fs = std::filesystem;

RecordVisitor with_pixels(const RecordVisitor& visit, const SamplePorts& ports, const MediaReader* media) {
  return [&, media](Record record) {
    for (size_t i = 0; media && i < std::min(record.arrays.size(), ports.types.size()); ++i)
      record.arrays[i] = media->as_pixels(i, ports.types[i].shape, record.arrays[i], record.name);
    visit(record);
  };
}

/// Finds the records at a path, in any form.
class RecordReader {
 public:
  /// Only inputs have `media`.
  RecordReader(const SamplePorts& ports, const RecordVisitor& visit, PassedOver& passed_over, const Host& host,
               MediaReader* media = nullptr)
      : ports_(ports),
        visit_(with_pixels(visit, ports, media)),
        passed_over_(passed_over),
        host_(host),
        media_(media) {}

  /// A lone port has no use for a second numbered file, unless that is another sample.
  void read(const std::string& path, bool may_be_several = true) const {
    if (fs::is_directory(path)) {
      const bool numbers_samples = may_be_several && ports_.types.size() == 1;
      for (const auto& [name, files, is_numbered] : sample_files_in(path, ports_, numbers_samples, passed_over_))
        is_numbered ? visit_({name, one_for_each_port(files)}) : in_file(name, files[0]);
      return;
    }
    if (!fs::exists(path)) {
      require(!tensor_file_at(path + "0").empty(), "{0}: there is no such file or folder, and no {0}0", path);
      return visit_({path, one_for_each_port(numbered_tensor_files(path))});
    }
    const std::string suffix = lowercase(fs::path(path).extension().string());
    suffix == ".txt" || suffix == ".lst" || suffix == ".list" ? in_list(path) : in_file(path, path);
  }

 private:
  MappedFile mapped(const std::string& path) const {
    host_.before_read(path);
    return in_context(path, [&] { return MappedFile(path); });
  }

  /// One array that has its own type, or raw ones of `types`.
  std::vector<StoredArray> arrays_in(const std::string& path, std::span<const Type> types) const {
    const MappedFile file = mapped(path);
    if (path.ends_with(".pb")) return {as_stored_array(read_tensor_proto(path))};
    if (path.ends_with(".npy") || looks_like(file.bytes(), Format::Npy)) return {open_npy(path)};
    if (is_npz_path(path)) {
      return in_context(path, [&] {
        const NamedArrays arrays = open_npz(path);
        require(arrays.names.size() == 1, "it is for one tensor, but has {} arrays", arrays.names.size());
        return std::vector{arrays.open(arrays.names[0])};
      });
    }
    require(!types.empty(), "{}: the model has only {} {}s", path, ports_.types.size(),
            ports_.kind == PortKind::Input ? "input" : "output");
    if (media_ && is_media_path(path)) return {media_->open(path, types[0])};
    std::vector<StoredArray> arrays;
    for (const Tensor& tensor : in_context(path, [&] { return from_raw(file.bytes(), types); }))
      arrays.push_back(as_stored_array(tensor));
    return arrays;
  }

  std::span<const Type> type_at(size_t position) const {
    return position < ports_.types.size() ? std::span(ports_.types).subspan(position, 1) : std::span<const Type>();
  }

  std::vector<StoredArray> one_for_each_port(const std::vector<std::string>& files) const {
    std::vector<StoredArray> arrays;
    for (const std::string& path : files) arrays.push_back(arrays_in(path, type_at(arrays.size()))[0]);
    return arrays;
  }

  /// A file for all ports. Its errors begin with `name`.
  void in_file(const std::string& name, const std::string& path) const {
    const auto named = [&](const auto& work) { return name == path ? work() : in_context(name, work); };
    const MappedFile file = named([&] { return mapped(path); });
    if (looks_like(file.bytes(), Format::Hdf5) || path.ends_with(".h5")) return in_hdf5(path);
    if (!is_npz_path(path)) return visit_({name, named([&] { return arrays_in(path, ports_.types); })});
    const std::string place = name == path ? path : fmt::format("{}: {}", name, path);
    for (const std::string& other :
         ports_.visit_records(place, in_context(place, [&] { return open_npz(path); }), visit_))
      passed_over_.insert("array " + quote(other));
  }

  void in_hdf5(const std::string& path) const {
    int64_t index = 0;
    read_hdf5(path, [&](const Hdf5Sample& sample) {
      Record record{fmt::format("{}, sample {}", path, index++), {}};
      for (Tensor tensor : sample.tensors) {
        if (const std::span<const Type> type = type_at(record.arrays.size()); sample.is_raw && !type.empty())
          tensor = in_context(record.name, [&] { return from_raw(tensor.bytes(), type)[0]; });
        record.arrays.push_back(as_stored_array(tensor));
      }
      visit_(record);
    });
  }

  /// ONE's list file: a sample on each line, as one file for each port.
  void in_list(const std::string& path) const {
    const MappedFile file = mapped(path);
    for (const ListLine& line :
         in_context(path, [&] { return parse_file_list(as_text(file.bytes()), fs::path(path).parent_path()); })) {
      const std::string name = fmt::format("{}, line {}", path, line.number);
      if (line.files.size() == 1) {
        in_file(name, line.files[0]);
      } else {
        visit_({name, in_context(name, [&] { return one_for_each_port(line.files); })});
      }
    }
  }

  const SamplePorts& ports_;
  RecordVisitor visit_;
  PassedOver& passed_over_;
  const Host& host_;
  MediaReader* media_;
};

bool has_shapes_of(const SamplePorts& ports, const Record& record) {
  for (size_t i = 0; i < std::min(record.arrays.size(), ports.types.size()); ++i) {
    if (!may_equal(record.arrays[i].extents, ports.types[i].shape)) return false;
  }
  return true;
}

/// An output of another shape is a difference to report, unless it would take much memory to get that far.
std::vector<Tensor> outputs_as_stored(const Record& record, const SamplePorts& ports) {
  constexpr int64_t largest_misfit = 1 << 24;
  std::vector<Tensor> tensors;
  for (const StoredArray& array : record.arrays) {
    const size_t port = tensors.size();
    const bool fits = port < ports.types.size() && may_equal(array.extents, ports.types[port].shape);
    require(fits || product(array.extents) <= largest_misfit, "{}: it holds {}, which the model does not give",
            record.name, array.type());
    tensors.push_back(array.whole());
  }
  return tensors;
}

/// Outputs keep their shapes if the inputs have kept theirs, or a model that loses an axis would pass.
std::vector<std::vector<Tensor>> read_outputs(const Graph& graph, const std::string& path, size_t count,
                                              bool are_inputs_reshaped, PassedOver& passed_over, const Host& host) {
  const SamplePorts ports(graph, PortKind::Output);
  const auto for_each_record = [&](const RecordVisitor& visit) {
    RecordReader(ports, visit, passed_over, host).read(path, count > 1);
  };
  size_t records = 0;
  for_each_record([&](const Record&) { ++records; });
  std::vector<std::vector<Tensor>> outputs;
  for_each_record([&](const Record& record) {
    if (records >= count && !are_inputs_reshaped) return outputs.push_back(outputs_as_stored(record, ports));
    ports.read_samples(record, [&](DataSet sample) { outputs.push_back(std::move(sample.inputs)); });
  });
  return outputs;
}

}  // namespace

std::vector<DataSet> read_data_sets(const Graph& graph, const std::string& path, bool with_outputs,
                                    const std::string& expected, const Host& host, const MediaFormat& media) {
  const SamplePorts inputs(graph, PortKind::Input);
  PassedOver passed_over;
  std::vector<DataSet> sets;
  bool is_reshaped = false;
  const RecordVisitor keep = [&](const Record& record) {
    is_reshaped |= !has_shapes_of(inputs, record);
    inputs.read_samples(record, [&](DataSet sample) { sets.push_back(std::move(sample)); });
  };
  MediaReader reader(media);
  RecordReader(inputs, keep, passed_over, host, &reader).read(path);
  if (with_outputs) {
    require(!expected.empty() || holds_test_data(path),
            "{}: it holds no outputs to compare with: give a second model, or --expected", path);
    const std::string& place = expected.empty() ? path : expected;
    std::vector<std::vector<Tensor>> outputs = read_outputs(graph, place, sets.size(), is_reshaped, passed_over, host);
    require(outputs.size() == sets.size(), "{} holds {} samples, but {} holds the outputs of {}", path, sets.size(),
            place, outputs.size());
    for (size_t i = 0; i < sets.size(); ++i) sets[i].outputs = std::move(outputs[i]);
  }
  report(passed_over, host.notify);
  return sets;
}

SampleSource samples_at(const std::string& path, const Host& host, const MediaFormat& media) {
  const auto reader = std::make_shared<MediaReader>(media);
  const auto records = [=](const SamplePorts& inputs, const RecordVisitor& visit, PassedOver& passed_over) {
    RecordReader(inputs, visit, passed_over, host, reader.get()).read(path);
  };
  return samples_in(records, host.notify);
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
