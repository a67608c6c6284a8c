#include "backend/circle/subgraph.h"

#include "backend/circle/options.h"
#include "backend/circle/tensor_list.h"
#include "backend/format.h"
#include "support/text.h"

namespace circlet::circle_writer {
namespace {

using flatbuffers::Offset;
using schema::Record;

const circle::Tensor* source_of(const Value* value) {
  return value && value->passthrough ? schema::passthrough_tensor(value->passthrough->table) : nullptr;
}

/// A node's passthrough data no longer applies once a rule has changed its operator.
bool keeps_source(const Node& node) { return node.passthrough && node.passthrough->name == op_name(node); }

Pools::Code code_of(const Node& node, Format format) {
  const bool derives_version = format == Format::Tflite && node.op != Op::Opaque;
  if (keeps_source(node) && !derives_version) {
    const circle::OperatorCode& code = *schema::passthrough_code(node.passthrough->table);
    return {schema::builtin_of(code), flatbuffers::GetString(code.custom_code()), code.version()};
  }
  require(node.op != Op::Opaque && !has(node.op, Trait::Internal),
          "Circle has no such operator: it must be lowered first");
  if (has(node.op, Trait::Custom)) return {circle::BuiltinOperator::CUSTOM, to_string(node.op), 1};
  const auto builtin = static_cast<circle::BuiltinOperator>(schema::enum_value("BuiltinOperator", info(node.op).name));
  return {builtin, "", derives_version ? tflite_version_of(node) : schema::first_version(builtin)};
}

class SubgraphWriter {
 public:
  SubgraphWriter(flatbuffers::FlatBufferBuilder& builder, Pools& pools, const Graph& graph)
      : builder_(builder), pools_(pools), graph_(graph), nodes_(graph.nodes()), tensors_(graph, nodes_) {}

  WrittenGraph write(const FileMetadata::GraphMetadata& graph_metadata) {
    std::vector<Offset<void>> operators, tensors;
    for (const Node* node : nodes_) {
      operators.push_back(in_context([&] { return describe(*node); }, [&] { return write_operator(*node); }));
    }
    for (const Value* value : tensors_.values()) {
      tensors.push_back(in_context([&] { return "tensor " + quote(value->name); },
                                   [&] { return write_tensor(*value, tensors_.name(value)); }));
    }
    for (const Value* scales : block_scales_) tensors.push_back(write_tensor(*scales, scales->name));
    WrittenGraph written{.inputs = tensors_.indices(graph_.inputs())};
    for (const Output& output : graph_.outputs()) written.outputs.push_back(tensors_.index(output.value));
    for (const Value* value : tensors_.values()) written.tensors_by_name[tensors_.name(value)] = tensors_.index(value);
    written.table = Record(builder_, schema::table_named("SubGraph"))
                        .set("tensors", builder_.CreateVector(tensors))
                        .set("inputs", builder_.CreateVector(written.inputs))
                        .set("outputs", builder_.CreateVector(written.outputs))
                        .set("operators", builder_.CreateVector(operators))
                        .set("name", builder_.CreateString(graph_.name))
                        .set("deprecated_data_format", int64_t{graph_metadata.channels_first})
                        .set("debug_metadata_index", graph_metadata.debug_metadata)
                        .finish<circle::SubGraph>();
    return written;
  }

 private:
  Offset<void> write_operator(const Node& node) {
    const circle::Operator* source =
        keeps_source(node) ? schema::passthrough_operator(node.passthrough->table) : nullptr;
    Record record(builder_, schema::table_named("Operator"), source);
    record.set("opcode_index", pools_.code_index(code_of(node, pools_.format())));
    record.set("outputs", builder_.CreateVector(tensors_.indices(node.outputs)));
    if (source && node.op == Op::Opaque) {
      write_opaque_operands(node, *source, record);
      return record.finish();
    }
    std::vector<int32_t> inputs = tensors_.indices(node.inputs);
    if (node.op == Op::FullyConnected) inputs.resize(3, -1);  // ONE's readers insist on the slot of the bias.
    record.set("inputs", builder_.CreateVector(inputs));
    write_options(builder_, node, record);
    return record.finish();
  }

  /// See `blockwise_details` for their order.
  void write_opaque_operands(const Node& node, const circle::Operator& source, Record& record) {
    std::span<const Value* const> rest = node.inputs;
    const auto take = [&](size_t count) { return std::exchange(rest, rest.subspan(count)).first(count); };
    const auto inputs = take(flatbuffers::VectorLength(source.inputs()));
    record.set("inputs", builder_.CreateVector(tensors_.indices(inputs)));
    if (const auto* intermediates = source.intermediates()) {
      record.set("intermediates", builder_.CreateVector(tensors_.indices(take(intermediates->size()))));
    }
    for (const Value* input : inputs) {
      if (schema::blockwise_details(source_of(input))) block_parameters_[input] = tensors_.indices(take(2));
    }
  }

  Offset<void> write_tensor(const Value& value, const std::string& name) {
    const circle::Tensor* source = source_of(&value);
    Record record(builder_, schema::table_named("Tensor"), source);
    record.set("name", builder_.CreateString(name));
    record.set("type", static_cast<int64_t>(value.type.dtype));
    record.set("buffer", value.constant ? pools_.buffer_index(value) : 0);
    record.set("quantization", write_quantization(value, source));

    const Shape& shape = value.type.shape;
    const auto sizes_with = [&](int64_t unknown) {
      Ints sizes;
      for (const Dim& dim : shape) sizes.push_back(dim.is_static() ? dim.value() : unknown);
      return builder_.CreateVector(narrowed(sizes)).Union();
    };
    // A missing shape means that not even the rank is known, and onert takes an empty signature for a scalar's.
    if (!source || source->shape() || !shape.empty()) record.set("shape", sizes_with(1));
    record.set("shape_signature", shape.is_static() ? Offset<void>() : sizes_with(-1));
    return record.finish();
  }

  Offset<void> write_quantization(const Value& value, const circle::Tensor* source) {
    const circle::QuantizationParameters* earlier = source ? source->quantization() : nullptr;
    if ((!value.type.quantization && !earlier) || (is_ggml(value.type.dtype) && value.is_modeled())) return {};
    if (value.type.quantization && value.type.quantization->block_size > 0) return write_blocks(value);
    Record record(builder_, schema::table_named("QuantizationParameters"), earlier);
    if (const auto& quantization = value.type.quantization) {
      record.set("scale", builder_.CreateVector(quantization->scales));
      record.set("zero_point", builder_.CreateVector(quantization->zero_points));
      record.set("quantized_dimension", quantization->axis);
    }
    if (const circle::BlockwiseQuantization* blocks = schema::blockwise_details(source)) {
      const auto found = block_parameters_.find(&value);
      require<Unsupported>(found != block_parameters_.end(), "it is quantized in blocks, but no operator reads it");
      const std::vector<int32_t>& tensors = found->second;
      record.set("details",
                 circle::CreateBlockwiseQuantization(builder_, tensors[0], tensors[1], blocks->block_size()));
    }
    return record.finish();
  }

  /// The scales become a tensor of their own, behind all others.
  Offset<void> write_blocks(const Value& value) {
    const Quantization& blocks = *value.type.quantization;
    require<Unsupported>(
        value.type.shape.rank() == 2 && blocks.axis == 1 && blocks.is_symmetric() &&
            rounded_to_halves(blocks.scales) == blocks.scales,
        "no file holds these blocks: they must lie along the rows of a matrix, with float16 scales and no zero point");
    const Tensor halves = as_halves(blocks.scales).reshaped(blocks.block_counts(value.type.shape.extents()));
    // With their bytes for a key, graphs that share the weights share the scales too.
    const Constant scales(
        DType::F16, halves.extents(), [halves] { return Tensor(halves); }, 0,
        "scales " + std::string(as_text(halves.bytes())));
    const auto index = static_cast<int32_t>(tensors_.values().size() + block_scales_.size());
    block_scales_.push_back(pools_.keep(
        {.name = tensors_.name(&value) + "#scales", .type = {DType::F16, scales.extents()}, .constant = scales}));
    const auto details =
        circle::CreateBlockwiseQuantization(builder_, index, -1, static_cast<int32_t>(blocks.block_size));
    return Record(builder_, schema::table_named("QuantizationParameters"))
        .set("details_type", static_cast<int64_t>(schema::blockwise_tag(pools_.format() == Format::Tflite)))
        .set("details", details)
        .finish();
  }

  flatbuffers::FlatBufferBuilder& builder_;
  Pools& pools_;
  const Graph& graph_;
  std::vector<const Node*> nodes_;
  TensorList tensors_;
  std::vector<const Value*> block_scales_;
  /// The tensors that hold the scales and the zero points of each value that is quantized in blocks.
  std::unordered_map<const Value*, std::vector<int32_t>> block_parameters_;
};

}  // namespace

int64_t Pools::code_index(const Code& code) {
  const auto [entry, is_new] = code_indices_.try_emplace(code, std::ssize(codes_));
  if (is_new) codes_.push_back(code);
  return entry->second;
}

int64_t Pools::buffer_index(const Value& value) {
  const auto [entry, is_new] = buffer_indices_.try_emplace(equal_.storage(value), std::ssize(constants_) + 1);
  if (is_new) constants_.push_back(&value);
  return entry->second;
}

WrittenGraph write_subgraph(flatbuffers::FlatBufferBuilder& builder, Pools& pools, const Graph& graph,
                            const FileMetadata::GraphMetadata& graph_metadata) {
  return SubgraphWriter(builder, pools, graph).write(graph_metadata);
}

}  // namespace circlet::circle_writer
