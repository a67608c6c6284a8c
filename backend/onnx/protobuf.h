#pragma once

// Protobuf's wire format. The library would hold all weights in memory, and Debian's onnx.proto lacks the newer types.

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

namespace circlet::onnx_writer {

/// The bytes of a message, to which each method appends a field.
class Message {
 public:
  Message& integer(int field, int64_t value) { return varint(field << 3).varint(value); }
  Message& real(int field, float value) {
    varint(field << 3 | 5);
    for (int shift = 0; shift < 32; shift += 8) bytes_ += static_cast<char>(std::bit_cast<uint32_t>(value) >> shift);
    return *this;
  }
  Message& text(int field, std::string_view value) {
    announce(field, value.size()).bytes_ += value;
    return *this;
  }
  Message& message(int field, const Message& value) { return text(field, value.bytes_); }
  /// The start of a text or a message, whose bytes the caller writes behind these.
  Message& announce(int field, uint64_t size) { return varint(field << 3 | 2).varint(size); }

  const std::string& bytes() const { return bytes_; }

 private:
  Message& varint(uint64_t value) {
    for (; value >= 128; value >>= 7) bytes_ += static_cast<char>(value | 128);
    bytes_ += static_cast<char>(value);
    return *this;
  }

  std::string bytes_;
};

}  // namespace circlet::onnx_writer
