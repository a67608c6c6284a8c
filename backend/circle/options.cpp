#include "backend/circle/options.h"

#include <flatbuffers/flexbuffers.h>

#include <algorithm>

#include "ir/analysis/constants.h"
#include "ir/ops/custom_options.h"

namespace circlet::circle_writer {
namespace {

/// Circle repeats in some options what the operands and results already say. The IR does not.
Attributes with_redundant_options(const Node& node) {
  const Attributes& attributes = node.attributes;
  switch (node.op) {
    case Op::Reshape:
      if (const std::optional<Ints> shape = constant_ints(*node.inputs[1]))
        return attributes.with({"new_shape", *shape});
      return attributes;
    case Op::Add:
    case Op::Sub: {
      // Otherwise LiteRT takes scales that happen to be powers of two for those of its LSTM kernel, or refuses them.
      const Type& result = node.output()->type;
      const bool is_new = result.quantization && result.dtype == DType::I16 && !node.passthrough;
      return is_new ? attributes.with(Key<bool>{"pot_scale_int16", true}(false)) : attributes;
    }
    case Op::Cast: return attributes.with(Key<DType>{"in_data_type"}(node.inputs[0]->type.dtype));
    case Op::Shape: return attributes.with(attr::shape_type(node.output()->type.dtype));
    case Op::Pack: return attributes.with(attr::values_count(std::ssize(node.inputs)));
    case Op::SplitV: return attributes.with(attr::num_splits(std::ssize(node.outputs)));
    default: return attributes;
  }
}

/// The options of operators in the op table hold only floats, integers up to int32, and vectors of int32.
schema::Record::Content field_content(flatbuffers::FlatBufferBuilder& builder, const reflection::Field& field,
                                      const Attributes& attributes) {
  const std::string_view name = field.name()->string_view();
  if (field.type()->base_type() == reflection::Float) return attributes[Key<float>{name}];
  if (field.type()->base_type() == reflection::Vector) {
    return builder.CreateVector(narrowed(attributes[Key<Ints>{name}])).Union();
  }
  const int64_t number = narrowed({attributes[Key<int64_t>{name, field.default_integer()}]})[0];
  require(schema::admits(field, number), "option {} cannot be {}", name, number);
  return number;
}

flatbuffers::Offset<void> options_table(flatbuffers::FlatBufferBuilder& builder, const Node& node) {
  const reflection::Object& type = schema::table_named(info(node.op).options_table);
  const Attributes attributes = with_redundant_options(node);
  schema::Record table(builder, type);
  for (const Attribute& attribute : attributes) {
    const reflection::Field* field = type.fields()->LookupByKey(attribute.name.c_str());
    if (!field) fail("Circle has no option {} for it", quote(attribute.name));
    table.set(attribute.name.c_str(), field_content(builder, *field, attributes));
  }
  return table.finish();
}

std::vector<uint8_t> flexbuffer_map(const std::vector<Attribute>& entries, const Attributes& attributes) {
  flexbuffers::Builder map;
  map.Map([&] {
    for (const Attribute& entry : entries) {
      map.Key(entry.name);
      if (std::holds_alternative<float>(*entry.value)) {
        map.Float(attributes[Key<float>{entry.name}]);
      } else if (std::holds_alternative<int64_t>(*entry.value)) {
        map.Int(attributes[Key<int64_t>{entry.name}]);
      } else {
        map.Vector([&] { std::ranges::for_each(attributes[Key<Ints>{entry.name}], [&](int64_t n) { map.Int(n); }); });
      }
    }
  });
  map.Finish();
  return map.GetBuffer();
}

}  // namespace

void write_options(flatbuffers::FlatBufferBuilder& builder, const Node& node, schema::Record& record) {
  if (const std::string_view table = info(node.op).options_table; !table.empty()) {
    record.set("builtin_options_type", schema::enum_value("BuiltinOptions", table));
    record.set("builtin_options", options_table(builder, node));
    return;
  }
  const std::vector<Attribute> entries = custom_options(node.op);
  for (const Attribute& attribute : node.attributes) {
    require(std::ranges::count(entries, attribute.name, &Attribute::name) == 1, "Circle has no option {} for it",
            quote(attribute.name));
  }
  if (has(node.op, Trait::Custom)) {
    record.set("custom_options", builder.CreateVector(flexbuffer_map(entries, node.attributes)));
  }
}

std::vector<int32_t> narrowed(const Ints& numbers) {
  for (const int64_t number : numbers) {
    require<Unsupported>(std::in_range<int32_t>(number), "{} does not fit the int32 in which Circle holds it", number);
  }
  return {numbers.begin(), numbers.end()};
}

}  // namespace circlet::circle_writer
