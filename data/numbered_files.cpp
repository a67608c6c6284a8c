#include "data/numbered_files.h"

#include <algorithm>
#include <filesystem>
#include <numeric>

#include "data/npy.h"
#include "data/sample_ports.h"
#include "frontend/selection.h"
#include "ir/verify.h"
#include "support/file_format.h"
#include "support/mapped_file.h"
#include "support/output_file.h"

namespace circlet {
namespace {

constexpr std::string_view npy_suffix = ".npy";

std::string raw_path(const std::string& prefix, size_t position) { return prefix + std::to_string(position); }

std::string npy_path(const std::string& prefix, size_t position, size_t count) {
  const bool suffixed = prefix.ends_with(npy_suffix);
  if (suffixed && count == 1) return prefix;
  return raw_path(prefix.substr(0, prefix.size() - (suffixed ? npy_suffix.size() : 0)), position).append(npy_suffix);
}

bool file_exists(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

int64_t raw_size_of(const Type& type) {
  require(type.shape.is_static(),
          "raw bytes do not determine the dimensions of {}: give --input_shapes, or a .npy file", type);
  return product(type.shape.extents()) * byte_width(type.dtype);
}

Tensor read_npy_input(const std::string& path, const Type& type) {
  const StoredArray array = open_npy(path);
  require(compatible(array.type(), type), "{}: it holds {}, but the model takes {}", path, array.type(), type);
  return array.whole();
}

std::vector<Tensor> read_npz_inputs(const std::string& path, const SamplePorts& inputs, const Host& host) {
  std::vector<Tensor> tensors;
  const auto read = [&](const Record& record) {
    for (const StoredArray& array : record.arrays) {
      const Type& type = inputs.types[tensors.size()];
      require(may_equal(array.extents, type.shape), "{}: input {} must be {}, but is {}", path,
              quote(inputs.names[tensors.size()]), type, array.type());
      tensors.push_back(array.whole());
    }
  };
  PassedOver passed_over;
  for (const std::string& name : inputs.visit_record(path, in_context(path, [&] { return open_npz(path); }), read))
    passed_over.insert("array " + quote(name));
  report(passed_over, host.notify);
  return tensors;
}

Type settled_type(const Value& input, const InputShapes& shapes) {
  const auto given = shapes.find(input.name);
  if (given == shapes.end()) return input.type;
  require<UsageError>(may_equal(given->second, input.type.shape), "--input_shapes: {} does not fit {}", given->second,
                      input.type);
  check_limits(given->second);
  return input.type.with(given->second);
}

}  // namespace

int64_t raw_size(std::span<const Type> types) {
  return std::transform_reduce(types.begin(), types.end(), int64_t{0}, std::plus(), raw_size_of);
}

std::vector<Tensor> from_raw(std::span<const std::byte> bytes, std::span<const Type> types) {
  require_fetched(bytes);
  const int64_t needed = raw_size(types);
  require(std::ssize(bytes) == needed, "it has {} bytes, but raw data for {} has {}{}", bytes.size(),
          fmt::join(types, " and "), needed,
          looks_like(bytes, Format::Npy) ? " (it looks like a NumPy array, whose name must end in .npy)" : "");
  std::vector<Tensor> tensors;
  for (const Type& type : types) {
    tensors.push_back(Tensor::copy_of(type.dtype, type.shape.extents(), bytes.first(raw_size_of(type))));
    bytes = bytes.subspan(raw_size_of(type));
  }
  return tensors;
}

NumberedInputs read_numbered_inputs(const Graph& graph, const std::string& prefix, const InputShapes& shapes,
                                    const Host& host) {
  const std::vector<const Value*>& inputs = graph.inputs();
  std::vector<std::string> names(inputs.size());
  std::ranges::transform(inputs, names.begin(), &Value::name);
  for (const auto& [name, extents] : shapes) require_names("--input_shapes", "input", {name}, names);
  if (is_npz_path(prefix)) {
    host.before_read(prefix);
    return {read_npz_inputs(prefix, SamplePorts(graph, PortKind::Input), host), true};
  }
  NumberedInputs result;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string raw = raw_path(prefix, i), npy = npy_path(prefix, i, inputs.size());
    const bool is_npy = file_exists(npy) || (prefix.ends_with(npy_suffix) && !file_exists(raw));
    if (is_npy && file_exists(raw)) host.notify(fmt::format("reading {}, not {}", npy, raw));
    result.any_npy |= is_npy;
    host.before_read(is_npy ? npy : raw);
    result.tensors.push_back(in_context("input " + quote(inputs[i]->name), [&] {
      const Type type = settled_type(*inputs[i], shapes);
      return is_npy ? read_npy_input(npy, type)
                    : in_context(raw, [&] { return from_raw(MappedFile(raw).bytes(), {&type, 1})[0]; });
    }));
  }
  return result;
}

void write_numbered_outputs(const std::vector<Tensor>& tensors, const std::string& prefix, bool npy, const Host& host) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (npy || prefix.ends_with(npy_suffix)) {
      write_npy(tensors[i], npy_path(prefix, i, tensors.size()), host);
    } else {
      write_file(raw_path(prefix, i), {tensors[i].bytes()}, host);
    }
  }
}

}  // namespace circlet
