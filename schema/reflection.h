#pragma once

// circle.fbs as data, so that tables are read, written and copied without code for each of them.

#include <flatbuffers/reflection.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

namespace circlet::schema {

/// Of the data of a Buffer, and of other runs of bytes.
inline constexpr size_t data_alignment = 16;

const reflection::Object& table_named(std::string_view name);
/// The table that a union's tag stands for. Null for NONE and for a tag that the schema lacks.
const reflection::Object* union_member(std::string_view union_name, int64_t tag);
/// The value of an enumerator, or the tag of a union's member.
int64_t enum_value(std::string_view enum_name, std::string_view enumerator);
/// False if `field` is an enumeration that lacks `value`.
bool admits(const reflection::Field& field, int64_t value);
/// The first union in a verified table, or below it, whose tag the schema lacks. The verifier lets those pass.
std::optional<std::string> find_unknown_tag(const reflection::Object& type, const void* table);

/// Whether a verified table has a field past those of its type, as one from a later schema may.
bool has_later_fields(const reflection::Object& type, const void* table);

/// Builds one table from fields that are set by name, in any order.
class Record {
 public:
  /// A null offset leaves its field out.
  using Content = std::variant<int64_t, float, flatbuffers::Offset<void>>;

  /// Fields that are not set are copied from `source`, a verified table of the same type, if there is one.
  Record(flatbuffers::FlatBufferBuilder& builder, const reflection::Object& type, const void* source = nullptr)
      : builder_(builder), type_(type), source_(static_cast<const flatbuffers::Table*>(source)) {}

  Record& set(const char* field, Content content);
  template <class T>
  Record& set(const char* field, flatbuffers::Offset<T> offset) {
    return set(field, Content(offset.Union()));
  }
  template <class T = void>
  flatbuffers::Offset<T> finish() {
    return build();
  }

 private:
  flatbuffers::uoffset_t build();
  Content copy(const reflection::Field& field);
  flatbuffers::Offset<void> copy_vector(const reflection::Field& field);
  void add(const reflection::Field& field, const Content& content);

  flatbuffers::FlatBufferBuilder& builder_;
  const reflection::Object& type_;
  const flatbuffers::Table* source_;
  std::map<const reflection::Field*, Content> contents_;
};

}  // namespace circlet::schema
