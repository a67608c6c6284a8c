#include "backend/format.h"

#include "schema/conventions.h"
#include "schema/reflection.h"

namespace circlet {
namespace {

constexpr uint32_t tflite_schema_version = 3;

/// Circle numbers its own operators and types below 0.
bool is_circle_only(const Node& node) {
  if (node.op == Op::Opaque) {
    return static_cast<int32_t>(schema::builtin_of(*schema::passthrough_code(node.passthrough->table))) < 0;
  }
  return has(node.op, Trait::Custom) || schema::enum_value("BuiltinOperator", info(node.op).name) < 0;
}

bool is_circle_only(const Value& value) {
  if (static_cast<int>(value.type.dtype) < 0) return true;
  const circle::Tensor* source = value.passthrough ? schema::passthrough_tensor(value.passthrough->table) : nullptr;
  return source &&
         (source->compression_type() != circle::CompressionType::NONE || schema::has_unportable_details(*source));
}

void require_expressible_in_tflite(const Model& model) {
  for (const FileMetadata::GraphMetadata& graph : model.file_metadata.graphs) {
    require<Unsupported>(!graph.channels_first, "TFLite has no channels-first subgraphs");
  }
  for (const Graph& graph : model.graphs) {
    for (const Node* node : graph.nodes()) {
      require<Unsupported>(!is_circle_only(*node),
                           "{}: TFLite has no such operator: name the output *.circle, or use --target litert and no "
                           "flag that keeps normalizations",
                           describe(*node));
      const int64_t weights_format = node->op == Op::FullyConnected ? node->attributes[attr::weights_format] : 0;
      require<Unsupported>(weights_format == 0, "{}: TFLite has no shuffled float weights", describe(*node));
      for (const Value* value : concatenated(node->inputs, node->outputs)) {
        if (value && is_circle_only(*value))
          fail<Unsupported>("tensor {}: TFLite cannot hold its encoding", quote(value->name));
      }
    }
  }
}

Signature signature_of_ports(const Graph& graph) {
  Signature signature{"serving_default"};
  for (const Value* input : graph.inputs()) signature.inputs.push_back({input->name, signature.inputs.size()});
  for (const Output& output : graph.outputs()) signature.outputs.push_back({output.name, signature.outputs.size()});
  return signature;
}

}  // namespace

void set_file_format(Model& model, Format format) {
  const bool is_tflite = format == Format::Tflite;
  if (is_tflite) require_expressible_in_tflite(model);
  if (std::exchange(model.file_metadata.format, format) == format) return;
  model.file_metadata.version = is_tflite ? tflite_schema_version : 0;
  for (FileMetadata::GraphMetadata& graph : model.file_metadata.graphs) graph.debug_metadata = -1;
  if (is_tflite && model.signatures.empty()) model.signatures.push_back(signature_of_ports(model.main()));
}

}  // namespace circlet
