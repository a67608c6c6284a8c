#pragma once

// Each file is written under a temporary name and renamed, so a failure leaves an earlier file whole.

#include <string>

#include "ir/mapped_file.h"
#include "ir/model.h"

namespace circlet {

/// The offsets of a FlatBuffer reach no further.
inline constexpr uint64_t largest_flatbuffer = (uint64_t{1} << 31) - 2;

/// No operator may be Internal. An output that is an input or an earlier output is written as that tensor, under
/// that name. In a file longer than `largest_plain_file`, buffers name their data by its offset.
void write_circle(const Model& model, const std::string& path, uint64_t largest_plain_file = largest_flatbuffer);
/// The same bytes, in memory.
MappedFile circle_in_memory(const Model& model);
/// How long the file would be with all its constants inside the FlatBuffer.
uint64_t plain_circle_size(const Model& model);
void write_npy(const Tensor& tensor, const std::string& path);
void write_bytes(std::span<const std::byte> bytes, const std::string& path);
/// The bytes alone, as ONE's tools exchange tensors.
inline void write_raw(const Tensor& tensor, const std::string& path) { write_bytes(tensor.bytes(), path); }

}  // namespace circlet
