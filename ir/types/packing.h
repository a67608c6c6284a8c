// How files store the element types that do not fill whole bytes, or that carry their scales with them.
#pragma once

#include <span>
#include <vector>

#include "ir/types/tensor.h"

namespace circlet {

inline constexpr int64_t ggml_block_size = 32;

inline bool is_packed(DType dtype) { return unpacked(dtype) != dtype; }
/// The bytes that so many elements of any type take in a file.
int64_t packed_size(DType dtype, int64_t elements);

/// The bytes for a file. Only GGML blocks read `quantization`.
Tensor pack(const Tensor& codes, const Quantization* quantization);
/// Both take `packed_size` bytes.
Tensor unpack(DType dtype, const Ints& extents, std::span<const std::byte> bytes);
std::vector<float> ggml_scales(DType dtype, std::span<const std::byte> bytes);

/// Files hold the scales of blocks in float16.
Tensor as_halves(const std::vector<float>& scales);
std::vector<float> rounded_to_halves(const std::vector<float>& scales);

}  // namespace circlet
