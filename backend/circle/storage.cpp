#include "backend/storage.h"

#include <map>

#include "backend/circle/options.h"
#include "ir/types/sparsity.h"
#include "schema/conventions.h"
#include "schema/reflection.h"

namespace circlet {
namespace {

Sparsity empty_levels(const SparseFormat& format, int64_t rank) {
  require(std::ssize(format.dense_axes) == rank, "it has {} axes, but the format has {}", rank,
          format.dense_axes.size());
  require(format.block_size.size() == format.block_map.size(), "the block size and the block map differ in length");
  Sparsity sparsity{format.traversal_order, format.block_map, {}};
  for (const int64_t axis : format.traversal_order) {
    require(0 <= axis && axis < rank + std::ssize(format.block_map), "the traversal order has no axis {}", axis);
    sparsity.levels.push_back(axis < rank ? Sparsity::Level{.is_dense = format.dense_axes[axis]}
                                          : Sparsity::Level{.size = format.block_size[axis - rank]});
  }
  return sparsity;
}

/// The fields of the Tensor table of `value` that the writer does not fill in.
std::string sparse_table(const Value& value, const Sparsity& sparsity) {
  flatbuffers::FlatBufferBuilder builder;
  const auto numbers = [&](const Ints& values) { return builder.CreateVector(circle_writer::narrowed(values)); };
  std::vector<flatbuffers::Offset<void>> levels;
  for (const Sparsity::Level& level : sparsity.levels) {
    schema::Record record(builder, schema::table_named("DimensionMetadata"));
    if (level.is_dense) {
      record.set("dense_size", level.size);
    } else {
      const int64_t int32s = schema::enum_value("SparseIndexVector", "Int32Vector");
      record.set("format", schema::enum_value("DimensionType", "SPARSE_CSR"));
      record.set("array_segments_type", int32s)
          .set("array_segments", circle::CreateInt32Vector(builder, numbers(level.segments)));
      record.set("array_indices_type", int32s)
          .set("array_indices", circle::CreateInt32Vector(builder, numbers(level.indices)));
    }
    levels.push_back(record.finish());
  }
  schema::Record parameters(builder, schema::table_named("SparsityParameters"));
  parameters.set("traversal_order", numbers(sparsity.traversal_order)).set("block_map", numbers(sparsity.block_map));
  parameters.set("dim_metadata", builder.CreateVector(levels));
  schema::Record tensor(builder, schema::table_named("Tensor"),
                        value.passthrough ? schema::passthrough_tensor(value.passthrough->table) : nullptr);
  builder.Finish(tensor.set("sparsity", parameters.finish()).finish());
  return {reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()};
}

Value sparse_value(const Value& value, const SparseFormat& format) {
  require(value.is_modeled(), "it is not stored as a plain array");
  Sparsity sparsity = empty_levels(format, value.type.shape.rank());
  const Tensor stored = sparsified(sparsity, value.constant->load());
  require(stored.size() > 0, "it is all zeros, and a tensor without data is no constant");
  return {.name = value.name,
          .type = value.type,
          .constant = stored,
          .passthrough = std::make_shared<Passthrough>(Passthrough{
              .table = sparse_table(value, sparsity), .form = Passthrough::Form::Encoded, .dense = value.constant})};
}

constexpr int64_t shuffled_rows = 16;

/// [rows / 16, 16, columns] becomes [rows / 16, columns, 16].
Tensor shuffled(const Tensor& weights) {
  const Tensor result(DType::F32, weights.extents());
  const std::span<const float> from = weights.as<const float>();
  const std::span<float> to = result.as<float>();
  const int64_t columns = weights.extents()[1];
  for (int64_t i = 0; i < weights.size(); ++i) {
    const int64_t row = i / columns, column = i % columns;
    to[(row / shuffled_rows * columns + column) * shuffled_rows + row % shuffled_rows] = from[i];
  }
  return result;
}

}  // namespace

void sparsify(Model& model, const std::string& name, const SparseFormat& format) {
  bool found = false;
  for (Graph& graph : model.graphs) {
    std::map<size_t, const Value*> named;
    for (const Node* node : graph.nodes()) {
      for (const Value* input : node->inputs) {
        if (input && input->constant && input->name == name) named[input->id] = input;
      }
    }
    for (const auto& [id, value] : named) {
      const Value* dense = value;
      graph.replace(dense,
                    graph.add_value(in_context("tensor " + quote(name), [&] { return sparse_value(*dense, format); })));
      found = true;
    }
  }
  require(found, "no operator reads a constant named {}", quote(name));
}

void shuffle_weights(Model& model) {
  const Attribute format =
      attr::weights_format(schema::enum_value("FullyConnectedOptionsWeightsFormat", "SHUFFLED16x1FLOAT32"));
  for (Graph& graph : model.graphs) {
    std::map<const Value*, const Value*> copies;
    for (const Node* node : graph.nodes()) {
      if (node->op != Op::FullyConnected) continue;
      const Value& weights = *node->inputs[1];
      if (!weights.constant || weights.passthrough || weights.type.dtype != DType::F32 ||
          weights.constant->extents()[0] % shuffled_rows != 0)
        continue;
      const Value*& copy = copies[&weights];
      const auto make = [plain = *weights.constant] { return shuffled(plain.load()); };
      if (!copy) copy = graph.add_constant(weights.name, Constant(DType::F32, weights.constant->extents(), make));
      Node changed{node->op, node->inputs, node->attributes.with(format), node->origins, node->passthrough};
      changed.inputs[1] = copy;
      const Value& result = *node->output();
      graph.replace(
          &result,
          graph.add_node(changed, {{.name = result.name, .type = result.type, .passthrough = result.passthrough}})
              ->output());
      graph.erase(node);
    }
  }
}

}  // namespace circlet
