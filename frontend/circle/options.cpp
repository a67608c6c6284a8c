#include <flatbuffers/flexbuffers.h>

#include <cmath>
#include <cstring>

#include "frontend/circle/reader.h"
#include "ir/ops/custom_options.h"
#include "schema/reflection.h"

namespace circlet::circle_reader {
namespace {

/// The options of operators in the op table hold only floats, integers, and vectors of int32.
Attribute read_field(CircleFile& file, const flatbuffers::Table& table, const reflection::Field& field) {
  const std::string_view name = field.name()->string_view();
  if (field.type()->base_type() == reflection::Float)
    return Key<float>{name}(flatbuffers::GetFieldF<float>(table, field));
  if (field.type()->base_type() == reflection::Vector) {
    const std::vector<int32_t> numbers = file.list(flatbuffers::GetFieldV<int32_t>(table, field));
    return Key<Ints>{name}(Ints(numbers.begin(), numbers.end()));
  }
  const int64_t number = flatbuffers::GetAnyFieldI(table, field);
  require(schema::admits(field, number), "its option {} has the invalid value {}", name, number);
  return Key<int64_t>{name, field.default_integer()}(number);
}

Attributes read_fields(CircleFile& file, const flatbuffers::Table& table, const reflection::Object& type) {
  Attributes attributes;
  for (const reflection::Field* field : *type.fields()) {
    if (!field->deprecated()) attributes.set(read_field(file, table, *field));
  }
  return attributes;
}

std::optional<int64_t> whole_number(const flexbuffers::Reference& entry) {
  if (!entry.IsNumeric()) return std::nullopt;
  const double number = entry.AsDouble();
  if (number != std::trunc(number) || std::abs(number) > element_limit) return std::nullopt;
  return static_cast<int64_t>(number);
}

template <class Vector>
std::optional<Ints> whole_numbers(const Vector& entries) {
  Ints numbers;
  for (size_t i = 0; i < entries.size(); ++i) {
    const std::optional<int64_t> number = whole_number(entries[i]);
    if (!number) return std::nullopt;
    numbers.push_back(*number);
  }
  return numbers;
}

/// Reads `entry` as the type of `zero`, whichever numeric type it was stored as.
std::optional<AttributeValue> read_entry(const flexbuffers::Reference& entry, const AttributeValue& zero) {
  if (std::holds_alternative<int64_t>(zero)) return whole_number(entry);
  if (std::holds_alternative<float>(zero)) return entry.IsNumeric() ? std::optional(entry.AsFloat()) : std::nullopt;
  if (entry.IsTypedVector()) return whole_numbers(entry.AsTypedVector());
  if (entry.IsFixedTypedVector()) return whole_numbers(entry.AsFixedTypedVector());
  if (entry.IsUntypedVector()) return whole_numbers(entry.AsVector());
  return std::nullopt;
}

/// Empty unless `bytes` are a short FlexBuffer. The copy is aligned, and has a zero added: the verifier of
/// FlatBuffers 2.0.8 accepts a key that never ends.
std::vector<uint8_t> verified_copy(std::span<const std::byte> bytes) {
  constexpr size_t longest_map = 4096;
  if (bytes.empty() || bytes.size() > longest_map) return {};
  std::vector<uint8_t> copy(bytes.size() + 1), visited;
  std::memcpy(copy.data(), bytes.data(), bytes.size());
  return flexbuffers::VerifyBuffer(copy.data(), bytes.size(), &visited) ? copy : std::vector<uint8_t>();
}

}  // namespace

Attributes read_builtin_options(CircleFile& file, Op op, const circle::Operator& source) {
  const reflection::Object* type =
      schema::union_member("BuiltinOptions", static_cast<int64_t>(source.builtin_options_type()));
  const auto* table = static_cast<const flatbuffers::Table*>(source.builtin_options());
  if (!type || !table || info(op).options_table.empty()) return {};
  if (const reflection::Object& expected = schema::table_named(info(op).options_table); type != &expected) {
    // Exporters do mix up tables when one of them has no fields.
    require(type->fields()->size() == 0 || expected.fields()->size() == 0, "its options are not {}",
            info(op).options_table);
    return {};
  }
  return read_fields(file, *table, *type);
}

std::optional<Attributes> read_custom_options(Op op, std::span<const std::byte> bytes) {
  if (bytes.empty() && op == Op::Erf) return Attributes();
  const std::vector<uint8_t> copy = verified_copy(bytes);
  if (copy.empty()) return std::nullopt;
  const flexbuffers::Map map = flexbuffers::GetRoot(copy.data(), bytes.size()).AsMap();
  const std::vector<Attribute> entries = custom_options(op);
  if (map.size() != entries.size() || map.Keys().size() != entries.size()) return std::nullopt;

  Attributes attributes;
  for (const auto& [name, zero] : entries) {
    const std::optional<AttributeValue> value = read_entry(map[name], *zero);
    if (!value) return std::nullopt;
    if (value != zero) attributes.set({name, value});
  }
  return attributes;
}

Attributes read_opaque_options(CircleFile& file, const circle::Operator& source, std::span<const std::byte> bytes) {
  if (source.builtin_options_as_UnidirectionalSequenceLSTMOptions()) {
    return read_fields(file, *static_cast<const flatbuffers::Table*>(source.builtin_options()),
                       schema::table_named("UnidirectionalSequenceLSTMOptions"));
  }
  const std::vector<uint8_t> copy = verified_copy(bytes);
  if (copy.empty()) return {};
  const flexbuffers::Map map = flexbuffers::GetRoot(copy.data(), bytes.size()).AsMap();
  if (map.Keys().size() != map.size()) return {};
  Attributes attributes{Key<std::string>{"padding"}(map["padding"].AsString().str())};
  for (const char* name : {"adj_x", "adj_y", "transpose_a", "transpose_b", "include_batch_in_index"}) {
    attributes.set(Key<bool>{name}(map[name].AsBool()));
  }
  for (const char* name : {"ksize", "strides"}) attributes.set({name, read_entry(map[name], Ints())});
  return attributes;
}

}  // namespace circlet::circle_reader
