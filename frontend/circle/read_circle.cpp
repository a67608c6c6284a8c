#include <algorithm>

#include "frontend/circle/reader.h"
#include "frontend/read.h"
#include "ir/metadata/dim_names.h"
#include "ir/metadata/origin_tables.h"
#include "ir/verify.h"

namespace circlet {
namespace circle_reader {
namespace {

std::string unique_name(CircleFile& file, const circle::SubGraph& graph, int64_t index) {
  const std::string name = file.text(item_at(graph.tensors(), index, "tensor").name());
  const auto has_name = [&](const circle::Tensor* tensor) {
    return flatbuffers::GetStringView(tensor->name()) == name;
  };
  require(!name.empty() && std::ranges::count_if(file.list(graph.tensors()), has_name) == 1,
          "tensor {} is no input or output of its graph, and has no name of its own", index);
  return name;
}

std::vector<Signature::Port> read_ports(CircleFile& file,
                                        const flatbuffers::Vector<flatbuffers::Offset<circle::TensorMap>>* maps,
                                        const std::vector<int32_t>& tensors, const circle::SubGraph& graph) {
  std::map<int64_t, size_t> positions;
  for (size_t i = 0; i < tensors.size(); ++i) positions.emplace(tensors[i], i);
  std::vector<Signature::Port> ports;
  for (const circle::TensorMap* map : file.list(maps)) {
    const auto found = positions.find(map->tensor_index());
    if (found != positions.end()) {
      ports.push_back({file.text(map->name()), found->second});
    } else {
      ports.push_back({file.text(map->name()), 0, unique_name(file, graph, map->tensor_index())});
    }
  }
  return ports;
}

Signature read_signature(CircleFile& file, const circle::SignatureDef& source) {
  Signature signature{file.text(source.signature_key()), source.subgraph_index()};
  in_context("signature " + quote(signature.key), [&] {
    const circle::SubGraph& graph = item_at(file.root().subgraphs(), source.subgraph_index(), "subgraph");
    signature.inputs = read_ports(file, source.inputs(), file.list(graph.inputs()), graph);
    for (const Signature::Port& port : signature.inputs) {
      require(port.inner_tensor.empty(), "tensor {} is no input of its graph", quote(port.inner_tensor));
    }
    signature.outputs = read_ports(file, source.outputs(), file.list(graph.outputs()), graph);
  });
  return signature;
}

void read_metadata(CircleFile& file, Model& model) {
  for (const circle::Metadata* entry : file.list(file.root().metadata())) {
    model.metadata.push_back({file.text(entry->name()), file.text(file.buffer(entry->buffer()))});
  }
  for (const int32_t buffer : file.list(file.root().metadata_buffer())) {
    model.file_metadata.unnamed_metadata.push_back(file.text(file.buffer(buffer)));
  }
}

Graph read_graph(CircleFile& file, const circle::SubGraph& source, const Model& model) {
  if (model.graphs.empty()) {
    const auto dim_names = std::ranges::find(model.metadata, dim_names_entry, &Metadata::name);
    return read_subgraph(file, source,
                         read_origin_tables(model.metadata, flatbuffers::VectorLength(source.operators())),
                         dim_names == model.metadata.end() ? std::string_view() : dim_names->bytes);
  }
  return in_context(fmt::format("subgraph {}", model.graphs.size()), [&] { return read_subgraph(file, source, {}); });
}

Model read_file(CircleFile& file) {
  const circle::Model& root = file.root();
  Model model{.description = file.text(root.description()),
              .file_metadata = {file.is_tflite() ? Format::Tflite : Format::Circle, root.version()}};
  in_context("metadata", [&] { read_metadata(file, model); });
  for (const circle::SubGraph* source : file.list(root.subgraphs())) {
    model.graphs.push_back(read_graph(file, *source, model));
    model.file_metadata.graphs.push_back({file.is_channels_first(*source), source->debug_metadata_index()});
  }
  for (const circle::SignatureDef* source : file.list(root.signature_defs())) {
    model.signatures.push_back(read_signature(file, *source));
  }
  verify(model);
  return model;
}

}  // namespace
}  // namespace circle_reader

Model read_circle(const ModelSource& source, const ImportOptions& options) {
  return in_context(source.name, [&] {
    require(options.keep_ops.empty(), "--keep_ops names ONNX operators, but it is no ONNX model");
    require(options.encoder.empty(), "--encoder goes with an ONNX decoder, but it is no ONNX model");
    circle_reader::CircleFile file(source.open());
    Model model = circle_reader::read_file(file);
    circle_reader::select_part(model, options);
    return model;
  });
}

std::map<std::string, Interval> recorded_ranges(const Graph& graph) {
  std::vector<const Value*> values = graph.inputs();
  for (const Node* node : graph.nodes()) values = concatenated(std::move(values), node->outputs);
  std::map<std::string, Interval> ranges;
  for (const Value* value : values) {
    if (value->type.dtype != DType::F32 || !value->passthrough || value->passthrough->table.empty()) continue;
    const auto* parameters = flatbuffers::GetRoot<circle::Tensor>(value->passthrough->table.data())->quantization();
    if (parameters && flatbuffers::VectorLength(parameters->min()) == 1 &&
        flatbuffers::VectorLength(parameters->max()) == 1)
      ranges[value->name] = {parameters->min()->Get(0), parameters->max()->Get(0)};
  }
  return ranges;
}

}  // namespace circlet
