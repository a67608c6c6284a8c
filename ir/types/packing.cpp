// INT4 and UINT4 hold two neighbours in a byte, the first in the low half. A GGML block is a float16 scale and then its
// codes. In Q4_0 those are raised by 8, and byte j holds code j in its low half and code j + 16 in its high half.
#include "ir/types/packing.h"

#include <cstring>

namespace circlet {
namespace {

constexpr int64_t scale_bytes = 2, half_block = ggml_block_size / 2;

int64_t block_bytes(DType dtype) { return scale_bytes + ggml_block_size * bit_width(dtype) / 8; }
uint8_t two_nibbles(int low, int high) { return (low & 15) | (high & 15) << 4; }

std::vector<float> widened(const Tensor& halves) {
  const Tensor wide = halves.converted(DType::F32);
  return {wide.as<float>().begin(), wide.as<float>().end()};
}

}  // namespace

int64_t packed_size(DType dtype, int64_t elements) {
  return is_ggml(dtype) ? elements / ggml_block_size * block_bytes(dtype) : (elements * bit_width(dtype) + 7) / 8;
}

Tensor pack(const Tensor& codes, const Quantization* quantization) {
  const DType dtype = codes.dtype();
  if (!is_packed(dtype)) return codes;
  Tensor result(DType::U8, {packed_size(dtype, codes.size())});
  const auto* from = reinterpret_cast<const int8_t*>(codes.bytes().data());
  uint8_t* to = result.as<uint8_t>().data();
  if (!is_ggml(dtype)) {
    for (int64_t i = 0; i < codes.size(); i += 2) *to++ = two_nibbles(from[i], i + 1 < codes.size() ? from[i + 1] : 0);
    return result;
  }
  require(quantization && quantization->is_symmetric() &&
              std::ssize(quantization->scales) * ggml_block_size == codes.size(),
          "{} needs a scale for each block of {}", dtype, ggml_block_size);
  const Tensor scales = as_halves(quantization->scales);
  for (int64_t block = 0; block < scales.size(); ++block, from += ggml_block_size, to += block_bytes(dtype)) {
    std::memcpy(to, &scales.bytes()[block * scale_bytes], scale_bytes);
    if (dtype == DType::Q8_0) {
      std::memcpy(to + scale_bytes, from, ggml_block_size);
    } else {
      for (int64_t j = 0; j < half_block; ++j) to[scale_bytes + j] = two_nibbles(from[j] + 8, from[j + half_block] + 8);
    }
  }
  return result;
}

Tensor unpack(DType dtype, const Ints& extents, std::span<const std::byte> bytes) {
  Tensor codes(dtype, extents);
  const auto* from = reinterpret_cast<const uint8_t*>(bytes.data());
  auto* to = reinterpret_cast<int8_t*>(codes.bytes().data());
  if (!is_ggml(dtype)) {
    const int sign = dtype == DType::I4 ? 8 : 0;
    for (int64_t i = 0; i < codes.size(); ++i)
      to[i] = static_cast<int8_t>(((from[i / 2] >> i % 2 * 4 & 15) ^ sign) - sign);
    return codes;
  }
  for (int64_t i = 0; i < codes.size(); i += ggml_block_size, from += block_bytes(dtype)) {
    if (dtype == DType::Q8_0) std::memcpy(to + i, from + scale_bytes, ggml_block_size);
    for (int64_t j = 0; dtype == DType::Q4_0 && j < half_block; ++j) {
      to[i + j] = static_cast<int8_t>((from[scale_bytes + j] & 15) - 8);
      to[i + j + half_block] = static_cast<int8_t>((from[scale_bytes + j] >> 4) - 8);
    }
  }
  return codes;
}

std::vector<float> ggml_scales(DType dtype, std::span<const std::byte> bytes) {
  const int64_t stride = block_bytes(dtype);
  const Tensor halves(DType::F16, {std::ssize(bytes) / stride});
  std::byte* const to = halves.bytes().data();
  for (int64_t i = 0; i < halves.size(); ++i) std::memcpy(to + i * scale_bytes, &bytes[i * stride], scale_bytes);
  return widened(halves);
}

Tensor as_halves(const std::vector<float>& scales) {
  return Tensor::of({std::ssize(scales)}, scales).converted(DType::F16);
}

std::vector<float> rounded_to_halves(const std::vector<float>& scales) { return widened(as_halves(scales)); }

}  // namespace circlet
