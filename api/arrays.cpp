#include "api/arrays.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <set>

#include "api/model_state.h"
#include "data/sample_ports.h"

namespace circlet::api {
namespace {

struct NumpyName {
  DType dtype;
  std::string_view name;
};

constexpr auto numpy_names = std::to_array<NumpyName>({
    {DType::F16, "float16"},
    {DType::F32, "float32"},
    {DType::F64, "float64"},
    {DType::BF16, "bfloat16"},
    {DType::I8, "int8"},
    {DType::I16, "int16"},
    {DType::I32, "int32"},
    {DType::I64, "int64"},
    {DType::U8, "uint8"},
    {DType::U16, "uint16"},
    {DType::U32, "uint32"},
    {DType::U64, "uint64"},
    {DType::Bool, "bool"},
});

std::string numpy_name(DType dtype) {
  const auto* row = std::ranges::find(numpy_names, dtype, &NumpyName::dtype);
  return row == numpy_names.end() ? to_string(dtype) : std::string(row->name);
}

class PortList {
 public:
  void add(std::string name, const Type& type) {
    while (!names_.insert(name).second) name += fmt::format("#{}", ports.size());
    Port& port = ports.emplace_back(Port{std::move(name), numpy_name(type.dtype), {}});
    for (const Dim& dim : type.shape) port.shape.push_back(dim.is_static() ? dim.value() : -1);
  }

  std::vector<Port> ports;

 private:
  std::set<std::string> names_;
};

std::string names_of(const std::vector<Port>& ports) {
  std::vector<std::string> names;
  for (const Port& port : ports) names.push_back(quote(port.name));
  return names.empty() ? "none" : fmt::format("{}", fmt::join(names, ", "));
}

DType checked_dtype(const Array& array) {
  const auto* row = std::ranges::find(numpy_names, array.dtype, &NumpyName::name);
  require(row != numpy_names.end(), "arrays of {} are not supported", quote(array.dtype));
  check_limits(array.shape);
  return row->dtype;
}

/// A view where the bytes can be used as they are.
Tensor tensor_of(const Array& array) {
  const DType dtype = checked_dtype(array);
  const int64_t width = byte_width(dtype);
  const bool is_usable = dtype != DType::Bool && !array.bytes.empty() &&
                         std::ssize(array.bytes) == product(array.shape) * width &&
                         reinterpret_cast<uintptr_t>(array.bytes.data()) % width == 0;
  if (!is_usable) return Tensor::copy_of(dtype, array.shape, array.bytes);
  return {dtype, array.shape, {const_cast<std::byte*>(array.bytes.data()), [owner = array.owner](std::byte*) {}}};
}

Arrays sample_at(const Samples& samples, size_t index) {
  try {
    return samples.at(index);
  } catch (const std::exception&) {
    throw CallbackFailure{std::current_exception()};
  }
}

/// Reading them copies, since the quantizer keeps some samples while the caller may reuse its buffers.
NamedArrays named_arrays(const Arrays& arrays) {
  NamedArrays named{{}, [&arrays](const std::string& name) {
                      return in_context("array " + quote(name),
                                        [&] { return as_stored_array(tensor_of(arrays.at(name))); });
                    }};
  for (const auto& [name, array] : arrays) named.names.push_back(name);
  return named;
}

/// A data set's items hold labels too, so only what could be an input is worth a notice.
bool could_be_input(const NamedArrays& arrays, const std::string& name, const SamplePorts& inputs) {
  bool fits = false;
  try_input([&] {
    for (size_t port = 0; port < inputs.types.size(); ++port) fits |= inputs.takes(port, arrays.open(name));
  });
  return fits;
}

void visit_samples(const Samples& samples, SamplePorts inputs, const RecordVisitor& visit, PassedOver& passed_over) {
  PortList list;
  for (size_t i = 0; i < inputs.names.size(); ++i) list.add(inputs.names[i], inputs.types[i]);
  std::ranges::transform(list.ports, inputs.names.begin(), &Port::name);
  for (size_t index = 0; index < samples.count; ++index) {
    const std::string name = fmt::format("sample {}", index);
    const Arrays given = sample_at(samples, index);
    const NamedArrays arrays = named_arrays(given);
    // Among several samples, a second array of the input's shape is a target, as a denoiser has.
    for (const std::string& other :
         samples.count == 1 ? inputs.visit_records(name, arrays, visit) : inputs.visit_record(name, arrays, visit)) {
      if (could_be_input(arrays, other, inputs)) passed_over.insert("array " + quote(other));
    }
  }
}

}  // namespace

std::vector<Port> input_ports(const Graph& graph) {
  PortList list;
  for (const Value* input : graph.inputs()) list.add(input->name, input->type);
  return list.ports;
}

std::vector<Port> output_ports(const Graph& graph) {
  PortList list;
  for (const Output& output : graph.outputs()) list.add(output.name, output.value->type);
  return list.ports;
}

std::vector<Tensor> tensors_for(const std::vector<Port>& ports, const Arrays& arrays) {
  for (const auto& [name, array] : arrays) {
    if (std::ranges::find(ports, name, &Port::name) != ports.end()) continue;
    fail("it has no input {}: its inputs are {}", quote(name), names_of(ports));
  }
  std::vector<Tensor> tensors;
  for (const Port& port : ports) {
    const auto found = arrays.find(port.name);
    if (found == arrays.end()) fail("input {} is missing: its inputs are {}", quote(port.name), names_of(ports));
    tensors.push_back(
        in_context([&] { return "input " + quote(port.name); }, [&] { return tensor_of(found->second); }));
  }
  return tensors;
}

Arrays arrays_for(const std::vector<Port>& ports, const std::vector<Tensor>& tensors) {
  Arrays arrays;
  for (size_t i = 0; i < ports.size(); ++i) {
    const auto owner = std::make_shared<const Tensor>(tensors[i]);
    arrays[ports[i].name] = {numpy_name(owner->dtype()), owner->extents(), owner->bytes(), owner};
  }
  return arrays;
}

SampleSource sample_source(const Samples& samples, const TextCallback& notify) {
  require(samples.count > 0 && samples.at, "--calibration: it gives no sample");
  return samples_in(std::bind_front(visit_samples, std::cref(samples)), notify);
}

}  // namespace circlet::api
