#include "frontend/onnx/proto/wire.h"

#include <algorithm>
#include <array>

#include "support/error.h"

namespace circlet::from_onnx {
namespace {

enum WireType : uint8_t { Varint = 0, Fixed64 = 1, Delimited = 2, Fixed32 = 5 };

struct WireField {
  uint64_t number;
  bool is_delimited;
  /// With its tag and length, and without them.
  std::string_view whole, payload;
};

struct Nesting {
  Message outer;
  uint64_t field;
  Message inner;
};

constexpr auto nestings = std::to_array<Nesting>({
    {Message::Model, 7, Message::Graph},
    {Message::Model, 25, Message::Function},
    {Message::Function, 7, Message::Node},
    {Message::Function, 11, Message::Attribute},
    {Message::Graph, 1, Message::Node},
    {Message::Graph, 5, Message::Tensor},
    {Message::Graph, 15, Message::SparseTensor},
    {Message::Node, 5, Message::Attribute},
    {Message::Attribute, 5, Message::Tensor},
    {Message::Attribute, 6, Message::Graph},
    {Message::Attribute, 22, Message::SparseTensor},
    {Message::SparseTensor, 1, Message::Tensor},
    {Message::SparseTensor, 2, Message::Tensor},
});
constexpr uint64_t raw_data_field = 9;
/// Protobuf's own limit.
constexpr int max_message_depth = 100;

std::string_view take_bytes(std::string_view& rest, uint64_t count) {
  require(count <= rest.size(), "it is truncated, or not an ONNX file");
  const std::string_view bytes = rest.substr(0, count);
  rest.remove_prefix(count);
  return bytes;
}

uint64_t take_varint(std::string_view& rest) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<uint8_t>(take_bytes(rest, 1)[0]);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  fail("it is not an ONNX file");
}

WireField take_field(std::string_view& rest) {
  const std::string_view start = rest;
  const uint64_t tag = take_varint(rest);
  require(tag >> 3 != 0, "it is not an ONNX file");
  std::string_view payload;
  switch (tag & 7) {
    case Varint: take_varint(rest); break;
    case Fixed64: take_bytes(rest, 8); break;
    case Fixed32: take_bytes(rest, 4); break;
    case Delimited: payload = take_bytes(rest, take_varint(rest)); break;
    default: fail("it is not an ONNX file");
  }
  return {tag >> 3, (tag & 7) == Delimited, start.substr(0, start.size() - rest.size()), payload};
}

void append_field(std::string& message, uint64_t number, std::string_view payload) {
  for (uint64_t value : {number << 3 | Delimited, uint64_t{payload.size()}}) {
    for (; value >= 0x80; value >>= 7) message += static_cast<char>(value | 0x80);
    message += static_cast<char>(value);
  }
  message += payload;
}

std::string stripped(std::string_view rest, Message message, const char* file_start, int depth) {
  require(depth <= max_message_depth, "its graphs are nested too deeply");
  std::string copy;
  while (!rest.empty()) {
    const WireField field = take_field(rest);
    const auto* nesting = std::ranges::find_if(
        nestings, [&](const Nesting& row) { return row.outer == message && row.field == field.number; });
    if (field.is_delimited && nesting != nestings.end()) {
      append_field(copy, field.number, stripped(field.payload, nesting->inner, file_start, depth + 1));
    } else if (field.is_delimited && message == Message::Tensor && field.number == raw_data_field) {
      const FileRange range{static_cast<uint64_t>(field.payload.data() - file_start), field.payload.size()};
      append_field(copy, field.number, {reinterpret_cast<const char*>(&range), sizeof range});
    } else {
      copy += field.whole;
    }
  }
  return copy;
}

}  // namespace

std::string without_weights(std::span<const std::byte> file, Message message) {
  const auto* start = reinterpret_cast<const char*>(file.data());
  return stripped({start, file.size()}, message, start, 0);
}

FileRange range_in(std::string_view replaced_raw_data) {
  FileRange range{};
  replaced_raw_data.copy(reinterpret_cast<char*>(&range), sizeof range);
  return range;
}

std::vector<std::string> field_values(std::string_view message, uint64_t number) {
  std::vector<std::string> values;
  while (!message.empty()) {
    const WireField field = take_field(message);
    if (field.is_delimited && field.number == number) values.emplace_back(field.payload);
  }
  return values;
}

}  // namespace circlet::from_onnx
