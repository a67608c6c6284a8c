#include "frontend/circle/file.h"

#include <algorithm>

#include "ir/types/constant_views.h"
#include "ir/types/mapped_constant.h"
#include "schema/reflection.h"
#include "support/text.h"

namespace circlet::circle_reader {

CircleFile::CircleFile(MappedFile mapping) : mapping_(std::move(mapping)) {
  constexpr flatbuffers::uoffset_t max_depth = 64, max_tables = 1 << 24;
  constexpr uint64_t base_allowance = 1 << 24, allowance_per_byte = 16;
  const std::span<const std::byte> bytes = mapping_.bytes();
  if (!is_tflite()) require_format(bytes, Format::Circle);
  // The FlatBuffer of a longer file lies in its first 2 GiB.
  const size_t size = std::min<size_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), size, max_depth,
                                 std::min<size_t>(size, max_tables));
  require(verifier.VerifyBuffer<circle::Model>(nullptr), "it is a truncated or damaged {} file",
          is_tflite() ? "TFLite" : "Circle");
  allowance_ = base_allowance + allowance_per_byte * size;
}

std::span<const std::byte> CircleFile::buffer(int64_t index) const {
  if (index == 0 && flatbuffers::VectorLength(root().buffers()) == 0) return {};
  const circle::Buffer& buffer = item_at(root().buffers(), index, "buffer");
  if (buffer.offset() > 1) return range(buffer.offset(), buffer.size());
  if (!buffer.data()) return {};
  return std::as_bytes(std::span(buffer.data()->data(), buffer.data()->size()));
}

Constant CircleFile::constant(uint32_t buffer_index, DType dtype, const Ints& extents) {
  const std::pair key(buffer_index, dtype);
  const auto first = constants_.find(key);
  if (first != constants_.end() && first->second.size() == product(extents)) {
    return first->second.extents() == extents ? first->second : view_of(first->second, extents);
  }
  return constants_.emplace(key, mapped_constant(mapping_, dtype, extents, buffer(buffer_index))).first->second;
}

std::string CircleFile::text(const flatbuffers::String* string) {
  return string ? text(std::as_bytes(std::span(string->c_str(), string->size()))) : "";
}

std::string CircleFile::text(std::span<const std::byte> bytes) {
  spend(bytes.size());
  return std::string(as_text(bytes));
}

std::string CircleFile::finish(flatbuffers::FlatBufferBuilder& builder, flatbuffers::Offset<void> table) {
  builder.Finish(table);
  return text(std::as_bytes(std::span(builder.GetBufferPointer(), builder.GetSize())));
}

void CircleFile::spend(uint64_t bytes) {
  require(bytes <= allowance_, "the file's tables refer to the same data too many times");
  allowance_ -= bytes;
}

void require_known_tags(std::string_view table_name, const void* table) {
  if (const auto tag = schema::find_unknown_tag(schema::table_named(table_name), table)) {
    fail<Unsupported>("its {} is not in Circle schema 0.10", *tag);
  }
}

}  // namespace circlet::circle_reader
