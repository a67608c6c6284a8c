
#include <algorithm>

#include "frontend/circle/reader.h"
#include "ir/verify.h"
#include "schema/reflection.h"

namespace circlet::circle_reader {
namespace {

using schema::Record;

/// The shape of a RESHAPE may be given by its option alone, or by nothing but its result.
void supply_shape_operand(Graph& graph, Node& node, const Value& result) {
  Ints sizes = node.attributes[Key<Ints>{"new_shape"}];
  if (sizes.empty()) {
    for (const Dim& dim : result.type.shape) sizes.push_back(dim.is_static() ? dim.value() : -1);
  }
  node.inputs.resize(2);
  node.inputs[1] =
      graph.add_constant(result.name + "#shape", Tensor::of({std::ssize(sizes)}, sizes).converted(DType::I32));
}

/// Circle repeats in some options what the operands and results already say, and may leave those options out.
void settle_redundant_options(Graph& graph, Node& node, const Value& result) {
  Attributes& attributes = node.attributes;
  switch (node.op) {
    case Op::Reshape:
      if (node.inputs.size() <= 2 && !node.input(1)) supply_shape_operand(graph, node, result);
      if (node.inputs[1] && node.inputs[1]->constant) attributes = {};
      return;
    case Op::Cast: attributes = {attr::cast_type(result.type.dtype)}; return;
    case Op::Shape: attributes = {attr::shape_type(result.type.dtype)}; return;
    case Op::Pack: return attributes.set(attr::values_count(0));
    case Op::SplitV: return attributes.set(attr::num_splits(0));
    default: return;
  }
}

/// Whether a result is declared in a way that is valid, though inference says otherwise.
bool is_beyond_inference(const Node& node, const Type& inferred, const Type& declared) {
  const bool is_unranked = declared.shape.empty() && !inferred.shape.is_static();
  const bool requantizes = inferred.dtype != declared.dtype && (node.is_quantized() || declared.quantization);
  return is_unranked || requantizes;
}

/// Takes dynamic dimensions from shape inference, so that equal ones stay known to be equal.
void refine(const Node& node, const Shape& inferred, Shape& declared) {
  // Some tools give a signature to the inputs alone, and leave a 1 for each dynamic dimension downstream.
  const bool lacks_signature = declared.is_static() && std::ranges::any_of(node.inputs, [](const Value* input) {
                                 return input && !input->type.shape.is_static();
                               });
  for (int64_t axis = 0; axis < declared.rank(); ++axis) {
    if (!declared[axis].is_static() || (lacks_signature && declared[axis] == 1)) declared[axis] = inferred[axis];
  }
}

/// Returns false if the IR cannot model the node.
bool infer_results(const Node& node, std::vector<Value>& results) {
  check_arity(node.view());
  if (!info(node.op).infer) return true;
  std::vector<Type> types;
  try {
    types = infer_types(node.view());
  } catch (const Unsupported&) {
    return false;
  }
  // ONE's runtimes read the first row of angles for every position.
  const auto is_one_row = [](const Value* angles) {
    return angles->type.shape.elements() == angles->type.shape.back();
  };
  if (node.op == Op::Rope && !(is_one_row(node.inputs[1]) && is_one_row(node.inputs[2]))) return false;
  require(types.size() == results.size(), "it has {} results, not {}", types.size(), results.size());
  for (size_t i = 0; i < types.size(); ++i) {
    if (is_beyond_inference(node, types[i], results[i].type)) return false;
  }
  for (size_t i = 0; i < types.size(); ++i) {
    Type& declared = results[i].type;
    require(compatible(types[i], declared), "its result is {}, but is declared as {}", types[i], declared);
    refine(node, types[i].shape, declared.shape);
  }
  return true;
}

}  // namespace

OperatorReader::OperatorReader(CircleFile& file, const circle::Operator& source)
    : file_(file),
      source_(source),
      code_(item_at(file.root().operator_codes(), source.opcode_index(), "operator code")),
      builtin_(schema::builtin_of(code_, file.is_tflite())),
      name_(builtin_ == circle::BuiltinOperator::CUSTOM ? file.text(code_.custom_code())
                                                        : circle::EnumNameBuiltinOperator(builtin_)) {
  // ONE would take it for ADD, and TFLite for what the int32 says.
  require(builtin_ != circle::BuiltinOperator::ADD || code_.builtin_code() == circle::BuiltinOperator::ADD,
          "its operator code has builtin_code {} but no deprecated_builtin_code, which is the one that ONE reads",
          static_cast<int32_t>(code_.builtin_code()));
  if (name_.empty()) name_ = fmt::format("builtin {}", static_cast<int32_t>(builtin_));
  const reflection::Object* options =
      schema::union_member("BuiltinOptions", static_cast<int64_t>(source.builtin_options_type()));
  if (file.is_tflite() && options && source.builtin_options()) {
    require<Unsupported>(!schema::has_later_fields(*options, source.builtin_options()),
                         "its {} have a field that is newer than Circlet", options->name()->string_view());
  }
}

std::optional<Node> OperatorReader::modelled(Graph& graph, std::vector<const Value*> inputs,
                                             std::vector<Value>& results) {
  const bool has_plain_tensors =
      std::ranges::all_of(results, &Value::is_modeled) &&
      std::ranges::all_of(inputs, [](const Value* input) { return !input || input->is_modeled(); });
  if (!has_plain_tensors || flatbuffers::VectorLength(source_.intermediates()) > 0) return std::nullopt;
  std::optional<Node> node = row_node(std::move(inputs));
  if (!node) return std::nullopt;
  if (!results.empty()) settle_redundant_options(graph, *node, results[0]);
  if (!infer_results(*node, results)) return std::nullopt;
  if (code_.version() != schema::first_version(builtin_) || source_.debug_metadata_index() != -1) {
    node->passthrough = passthrough(false);
  }
  return node;
}

Node OperatorReader::opaque(std::vector<const Value*> operands) {
  return {.op = Op::Opaque,
          .inputs = std::move(operands),
          .attributes = read_opaque_options(file_, source_, custom_bytes()),
          .passthrough = passthrough(true)};
}

std::optional<Node> OperatorReader::row_node(std::vector<const Value*> inputs) {
  const bool is_custom = builtin_ == circle::BuiltinOperator::CUSTOM;
  const std::optional<Op> op = op_named(name_);
  if (!op || has(*op, Trait::Custom) != is_custom) return std::nullopt;
  if (!is_custom) return Node{*op, std::move(inputs), read_builtin_options(file_, *op, source_)};
  const std::optional<Attributes> attributes = read_custom_options(*op, custom_bytes());
  if (!attributes || inputs.size() != info(*op).operands.max_operands()) return std::nullopt;
  return Node{*op, std::move(inputs), *attributes};
}

std::span<const std::byte> OperatorReader::custom_bytes() const {
  if (source_.large_custom_options_offset() > 1) {
    return file_.range(source_.large_custom_options_offset(), source_.large_custom_options_size());
  }
  const flatbuffers::Vector<uint8_t>* bytes = source_.custom_options();
  return bytes ? std::as_bytes(std::span(bytes->data(), bytes->size())) : std::span<const std::byte>();
}

std::shared_ptr<const Passthrough> OperatorReader::passthrough(bool with_options) {
  constexpr size_t longest_options = 1 << 30;
  flatbuffers::FlatBufferBuilder builder;
  Record copy(builder, schema::table_named("Operator"), with_options ? &source_ : nullptr);
  copy.set("debug_metadata_index", source_.debug_metadata_index());
  if (with_options && source_.large_custom_options_offset() > 1) {
    // They move into the table, since the offset means nothing in another file.
    const std::span<const std::byte> bytes = custom_bytes();
    require<Unsupported>(bytes.size() <= longest_options, "custom options above 1 GiB are not supported");
    copy.set("custom_options", builder.CreateVector(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()));
    copy.set("large_custom_options_offset", 0).set("large_custom_options_size", 0);
  }
  const auto alone = [&](Record& record) { return builder.CreateVector(std::vector{record.finish()}); };
  Record code(builder, schema::table_named("OperatorCode"), &code_), subgraph(builder, schema::table_named("SubGraph"));
  if (file_.is_tflite()) code.set("deprecated_builtin_code", int64_t{schema::narrow_code_of(builtin_)});
  Record model(builder, schema::table_named("Model"));
  model.set("operator_codes", alone(code)).set("subgraphs", alone(subgraph.set("operators", alone(copy))));
  return std::make_shared<const Passthrough>(Passthrough{.table = file_.finish(builder, model.finish()),
                                                         .name = name_,
                                                         .is_custom = builtin_ == circle::BuiltinOperator::CUSTOM});
}

}  // namespace circlet::circle_reader
