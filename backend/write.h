#pragma once

// A model is written as Circle, or as TFLite if format.h has chosen that.
// Each file is written under a temporary name and renamed, so a failure leaves an earlier file whole.

#include <string>

#include "ir/model.h"
#include "support/host.h"
#include "support/mapped_file.h"

namespace circlet {

/// The largest file that a FlatBuffer's offsets can address.
inline constexpr uint64_t largest_flatbuffer = (uint64_t{1} << 31) - 2;

/// No operator may be Internal. An output that is an input or an earlier output is written as that tensor, under
/// that name. In a file longer than `largest_plain_file`, buffers refer to their data by file offset.
/// Returns the size of the file.
uint64_t write_circle(const Model& model, const std::string& path, const Host& host = {},
                      uint64_t largest_plain_file = largest_flatbuffer);
/// The same bytes, in memory.
MappedFile circle_in_memory(const Model& model);
/// How long the file would be at most with all its constants inside the FlatBuffer.
/// Only a size above `largest_flatbuffer` is lowered by looking for a tied embedding.
uint64_t plain_circle_size(const Model& model);
}  // namespace circlet
