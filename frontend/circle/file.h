#pragma once

#include <cstring>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ir/graph.h"
#include "schema/conventions.h"
#include "support/file_format.h"
#include "support/mapped_file.h"

namespace circlet::circle_reader {

/// A mapped Circle or TFLite file that has passed the FlatBuffers verifier, with bounds-checked accessors.
class CircleFile {
 public:
  explicit CircleFile(MappedFile mapping);

  const circle::Model& root() const { return *circle::GetModel(mapping_.bytes().data()); }
  bool is_tflite() const { return looks_like(mapping_.bytes(), Format::Tflite); }
  /// TFLite has no data format, and uses its slot for something else.
  bool is_channels_first(const circle::SubGraph& graph) const {
    return !is_tflite() && graph.deprecated_data_format() != circle::DataFormat::CHANNELS_LAST;
  }
  std::span<const std::byte> bytes() const { return mapping_.bytes(); }
  /// Empty for a buffer without data.
  std::span<const std::byte> buffer(int64_t index) const;
  std::span<const std::byte> range(uint64_t offset, uint64_t size) const { return mapping_.bytes(offset, size); }
  /// Tensors of one type that share a buffer get the same constant.
  Constant constant(uint32_t buffer_index, DType dtype, const Ints& extents);

  // These copy. A missing string or vector reads as an empty one.
  std::string text(const flatbuffers::String* string);
  std::string text(std::span<const std::byte> bytes);
  template <class T>
  auto list(const flatbuffers::Vector<T>* vector) {
    using List = std::vector<typename flatbuffers::Vector<T>::return_type>;
    spend(flatbuffers::VectorLength(vector) * sizeof(T));
    if (flatbuffers::VectorLength(vector) == 0) return List();
    if constexpr (std::is_arithmetic_v<T>) {
      // The verifier checks the alignment of the length alone, which is not enough for numbers of 8 bytes.
      List numbers(vector->size());
      std::memcpy(numbers.data(), vector->Data(), numbers.size() * sizeof(T));
      return numbers;
    } else {
      return List(vector->begin(), vector->end());
    }
  }
  /// The bytes of `builder`, finished with `table` as its root.
  std::string finish(flatbuffers::FlatBufferBuilder& builder, flatbuffers::Offset<void> table);

 private:
  /// Any number of tables may point at one long vector, so a small file could otherwise fill the memory.
  void spend(uint64_t bytes);

  MappedFile mapping_;
  uint64_t allowance_ = 0;
  std::map<std::pair<uint32_t, DType>, Constant> constants_;
};

/// `items[index]`, or an error that calls the item `what`.
template <class T>
const T& item_at(const flatbuffers::Vector<flatbuffers::Offset<T>>* items, int64_t index, std::string_view what) {
  const int64_t count = flatbuffers::VectorLength(items);
  require(0 <= index && index < count, "there is no {} {}, as the file has {}", what, index, count);
  return *items->Get(index);
}

/// Throws Unsupported if a union in the table has a tag that the schema lacks.
void require_known_tags(std::string_view table_name, const void* table);

}  // namespace circlet::circle_reader
