// api/circlet.h as the module circlet._core, with the GIL released. circlet/_core.pyi lists what it holds.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "api/circlet.h"
#include "python/text_caster.h"

namespace circlet::api {
namespace {

namespace nb = nanobind;

using Extents = std::vector<int64_t>;
using Bytes = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Unlocked = nb::call_guard<nb::gil_scoped_release>;
using PythonSource = std::variant<Model, Bytes, std::filesystem::path>;
using PythonArrays = std::map<std::string, std::tuple<std::string, Extents, Bytes>>;
/// Their count, and a function from an index to PythonArrays. The caller keeps it alive.
using PythonSamples = std::optional<std::tuple<size_t, nb::handle>>;

std::span<const std::byte> span_of(const Bytes& bytes) { return std::as_bytes(std::span(bytes.data(), bytes.size())); }

Source source_of(const PythonSource& source) {
  if (const auto* model = std::get_if<Model>(&source)) return *model;
  if (const auto* bytes = std::get_if<Bytes>(&source)) return span_of(*bytes);
  return std::get<std::filesystem::path>(source);
}

auto tuples_of(const std::vector<Port>& ports) {
  std::vector<std::tuple<std::string, std::string, Extents>> tuples;
  for (const auto& [name, dtype, shape] : ports) tuples.emplace_back(name, dtype, shape);
  return tuples;
}

Arrays arrays_of(const PythonArrays& given) {
  Arrays arrays;
  for (const auto& [name, array] : given) {
    const auto& [dtype, shape, bytes] = array;
    arrays[name] = {dtype, shape, span_of(bytes), std::make_shared<Bytes>(bytes)};
  }
  return arrays;
}

Samples samples_of(const PythonSamples::value_type& samples) {
  return {std::get<0>(samples), [at = std::get<1>(samples)](size_t index) {
            const nb::gil_scoped_acquire locked;
            return arrays_of(nb::cast<PythonArrays>(at(index)));
          }};
}

/// The outputs are copied, so that writing to one changes neither an input nor a weight.
nb::list run(const Model& model, const PythonArrays& inputs, int64_t threads, bool reference, bool no_fuse,
             const std::string& signature) {
  const Arrays arrays = arrays_of(inputs);
  const Arrays outputs = [&] {
    const nb::gil_scoped_release unlocked;
    return model.run(arrays, {threads, reference, no_fuse, signature});
  }();
  nb::list results;
  for (const Port& port : model.outputs(signature)) {
    const Array& output = outputs.at(port.name);
    results.append(nb::make_tuple(output.shape, nb::bytearray(output.bytes.data(), output.bytes.size())));
  }
  return results;
}

void start_decoder(Decoder* decoder, const Model& model, const PythonArrays& inputs, int64_t threads) {
  const Arrays arrays = arrays_of(inputs);
  const nb::gil_scoped_release unlocked;
  new (decoder) Decoder(model, arrays, {threads});
}

nb::tuple feed(Decoder& decoder, const Extents& tokens) {
  const Array logits = [&] {
    const nb::gil_scoped_release unlocked;
    return decoder.feed(tokens);
  }();
  return nb::make_tuple(logits.dtype, logits.shape, nb::bytearray(logits.bytes.data(), logits.bytes.size()));
}

auto summarize(const Model& model) {
  const Report report = model.summary();
  return std::tuple(report.text, report.json);
}

auto compare(const PythonSource& a, const std::optional<PythonSource>& b, const Options& options) {
  const ValueTestResult result =
      b ? value_test(source_of(a), source_of(*b), options) : value_test(source_of(a), options);
  return std::tuple(result.text, result.json, result.notices);
}

Model optimized(const Model& model, const Options& options, const PythonSamples& samples) {
  return samples ? model.optimize(options, samples_of(*samples)) : model.optimize(options);
}

Model converted(const PythonSource& onnx, const Options& options, const PythonSamples& samples) {
  return samples ? convert(source_of(onnx), options, samples_of(*samples)) : convert(source_of(onnx), options);
}

auto compile_to_path(const PythonSource& source, const std::filesystem::path& output, const Options& options,
                     const PythonSamples& samples) {
  const CompileLog log = samples ? compile_file(source_of(source), output, options, samples_of(*samples))
                                 : compile_file(source_of(source), output, options);
  return std::tuple(log.text, log.notices);
}

void raise_in_python(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    constexpr std::array kinds{"invalid_input", "unsupported", "usage", "out_of_memory", "internal"};
    const nb::object type = nb::module_::import_("circlet").attr("Error"), raised = type(std::string(error.what()));
    raised.attr("kind") = kinds.at(static_cast<size_t>(error.kind()));
    PyErr_SetObject(type.ptr(), raised.ptr());
  }
}

void define(nb::module_& module) {
  nb::register_exception_translator(raise_in_python);
  nb::class_<Model>(module, "Model")
      .def("optimize", optimized, nb::arg(), nb::arg().none(), Unlocked())
      .def("run", run)
      .def("summary", summarize, Unlocked())
      .def("save", &Model::save, Unlocked())
      .def("to_bytes", [](const Model& model) { return nb::bytes(model.bytes().data(), model.bytes().size()); })
      .def("signatures", &Model::signatures)
      .def("inputs", [](const Model& model, const std::string& key) { return tuples_of(model.inputs(key)); })
      .def("outputs", [](const Model& model, const std::string& key) { return tuples_of(model.outputs(key)); })
      .def("log", &Model::log)
      .def("notices", &Model::notices);
  nb::class_<Decoder>(module, "Decoder")
      .def("__init__", start_decoder)
      .def("feed", feed)
      .def_prop_ro("capacity", &Decoder::capacity)
      .def_prop_rw("position", &Decoder::position, &Decoder::set_position);
  module.def("convert", converted, nb::arg(), nb::arg(), nb::arg().none(), Unlocked());
  module.def("compile_file", compile_to_path, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), Unlocked());
  module.def("load", [](const PythonSource& circle) { return load(source_of(circle)); }, Unlocked());
  module.def("value_test", compare, nb::arg(), nb::arg().none(), nb::arg(), Unlocked());
  module.def("version", version);
}

}  // namespace
}  // namespace circlet::api

NB_MODULE(_core, module) { circlet::api::define(module); }  // NOLINT(performance-unnecessary-value-param)
