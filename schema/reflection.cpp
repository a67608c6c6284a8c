#include "schema/reflection.h"

#include <stdexcept>
#include <vector>

#include "schema/circle_bfbs_generated.h"

namespace circlet::schema {
namespace {

using flatbuffers::Offset;
using flatbuffers::Table;
using reflection::Field;
using reflection::Object;

const reflection::Schema& circle_schema() {
  // The generated array is not aligned for the 64-bit numbers in it.
  static const std::vector<uint8_t> bytes(circle::ModelBinarySchema::data(),
                                          circle::ModelBinarySchema::data() + circle::ModelBinarySchema::size());
  return *reflection::GetSchema(bytes.data());
}

template <class T>
const T& look_up(const flatbuffers::Vector<Offset<T>>* definitions, const std::string& name) {
  if (const T* found = definitions->LookupByKey(name.c_str())) return *found;
  throw std::logic_error("circle.fbs has no " + name);
}

const reflection::Enum& enum_named(std::string_view name) {
  return look_up(circle_schema().enums(), "circle." + std::string(name));
}

const Object* member_of(const reflection::Enum& tags, int64_t tag) {
  const reflection::EnumVal* member = tag == 0 ? nullptr : tags.values()->LookupByKey(tag);
  return member ? circle_schema().objects()->Get(member->union_type()->index()) : nullptr;
}

/// The type of the table, or of the tables, that a field holds. Null if it holds none.
const Object* type_below(const Table& table, const Field& field) {
  const reflection::Type& type = *field.type();
  if (type.base_type() == reflection::Union) {
    const uint8_t tag = table.GetField<uint8_t>(field.offset() - sizeof(flatbuffers::voffset_t), 0);
    return member_of(*circle_schema().enums()->Get(type.index()), tag);
  }
  const bool holds_tables = type.base_type() == reflection::Obj || type.element() == reflection::Obj;
  return holds_tables ? circle_schema().objects()->Get(type.index()) : nullptr;
}

std::vector<const Table*> tables_below(const Table& table, const Field& field) {
  if (field.type()->base_type() != reflection::Vector) return {flatbuffers::GetFieldT(table, field)};
  const auto* tables = table.GetPointer<const flatbuffers::Vector<Offset<Table>>*>(field.offset());
  return {tables->begin(), tables->end()};
}

/// The verifier does not look at deprecated fields, so they are never read.
bool is_present(const Table* table, const Field& field) {
  return table && !field.deprecated() && table->CheckField(field.offset());
}

}  // namespace

const Object& table_named(std::string_view name) {
  return look_up(circle_schema().objects(), "circle." + std::string(name));
}

const Object* union_member(std::string_view union_name, int64_t tag) { return member_of(enum_named(union_name), tag); }

int64_t enum_value(std::string_view enum_name, std::string_view enumerator) {
  for (const reflection::EnumVal* value : *enum_named(enum_name).values()) {
    if (value->name()->string_view() == enumerator) return value->value();
  }
  throw std::logic_error("circle.fbs has no " + std::string(enumerator));
}

bool admits(const Field& field, int64_t value) {
  const int index = field.type()->index();
  return index < 0 || circle_schema().enums()->Get(index)->values()->LookupByKey(value) != nullptr;
}

std::optional<std::string> find_unknown_tag(const Object& type, const void* table) {
  const auto* parent = static_cast<const Table*>(table);
  for (const Field* field : *type.fields()) {
    if (!is_present(parent, *field)) continue;
    if (field->type()->base_type() == reflection::UType) {
      const int64_t tag = flatbuffers::GetAnyFieldI(*parent, *field);
      if (!admits(*field, tag)) return field->name()->str() + " " + std::to_string(tag);
    } else if (const Object* below = type_below(*parent, *field)) {
      for (const Table* child : tables_below(*parent, *field)) {
        if (auto found = find_unknown_tag(*below, child)) return found;
      }
    }
  }
  return std::nullopt;
}

Record& Record::set(const char* field, Content content) {
  contents_[&look_up(type_.fields(), field)] = content;
  return *this;
}

flatbuffers::uoffset_t Record::build() {
  for (const Field* field : *type_.fields()) {
    if (is_present(source_, *field) && !contents_.contains(field)) contents_[field] = copy(*field);
  }
  const flatbuffers::uoffset_t start = builder_.StartTable();
  for (const Field* field : *type_.fields()) {
    if (const auto found = contents_.find(field); found != contents_.end()) add(*field, found->second);
  }
  return builder_.EndTable(start);
}

Record::Content Record::copy(const Field& field) {
  switch (field.type()->base_type()) {
    case reflection::Float: return flatbuffers::GetFieldF<float>(*source_, field);
    case reflection::String: return builder_.CreateString(flatbuffers::GetFieldS(*source_, field)).Union();
    case reflection::Vector: return copy_vector(field);
    case reflection::Obj:
    case reflection::Union: {
      const Object* below = type_below(*source_, field);
      return below ? Record(builder_, *below, flatbuffers::GetFieldT(*source_, field)).finish() : Offset<void>();
    }
    default: return flatbuffers::GetAnyFieldI(*source_, field);
  }
}

Offset<void> Record::copy_vector(const Field& field) {
  if (const Object* below = type_below(*source_, field)) {
    std::vector<Offset<void>> copies;
    for (const Table* table : tables_below(*source_, field)) copies.push_back(Record(builder_, *below, table).finish());
    return builder_.CreateVector(copies).Union();
  }
  const flatbuffers::VectorOfAny& elements = *flatbuffers::GetFieldAnyV(*source_, field);
  const auto copy_as = [&]<class T>(T /*width*/) {
    // The source need not be aligned for T.
    T* place = nullptr;
    const Offset<void> copy = builder_.CreateUninitializedVector(elements.size(), &place).Union();
    std::copy_n(elements.Data(), elements.size() * sizeof(T), reinterpret_cast<uint8_t*>(place));
    return copy;
  };
  switch (flatbuffers::GetTypeSize(field.type()->element())) {
    case 1: builder_.ForceVectorAlignment(elements.size(), 1, data_alignment); return copy_as(uint8_t());
    case 2: return copy_as(uint16_t());
    case 4: return copy_as(uint32_t());
    default: return copy_as(uint64_t());
  }
}

void Record::add(const Field& field, const Content& content) {
  if (const auto* offset = std::get_if<Offset<void>>(&content)) return builder_.AddOffset(field.offset(), *offset);
  if (const auto* number = std::get_if<float>(&content)) {
    return builder_.AddElement(field.offset(), *number, static_cast<float>(field.default_real()));
  }
  const auto add_as = [&]<class T>(T value) {
    builder_.AddElement(field.offset(), value, static_cast<T>(field.default_integer()));
  };
  const int64_t value = std::get<int64_t>(content);
  switch (flatbuffers::GetTypeSize(field.type()->base_type())) {
    case 1: return add_as(static_cast<int8_t>(value));
    case 4: return add_as(static_cast<int32_t>(value));
    default: return add_as(value);
  }
}

bool has_later_fields(const reflection::Object& type, const void* table) {
  const auto& fields = *static_cast<const flatbuffers::Table*>(table);
  const int vtable_size = flatbuffers::ReadScalar<flatbuffers::voffset_t>(fields.GetVTable());
  for (int slot = flatbuffers::FieldIndexToOffset(type.fields()->size()); slot < vtable_size; slot += 2) {
    if (fields.CheckField(slot)) return true;
  }
  return false;
}

}  // namespace circlet::schema
