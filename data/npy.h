#pragma once

#include <functional>
#include <span>
#include <string>

#include "data/stored_array.h"
#include "support/host.h"

namespace circlet {

/// Fills its argument with the next bytes of a stream.
using ByteSource = std::function<void(std::span<std::byte>)>;

/// Reads only the header of a .npy file of `size` bytes.
StoredArray open_npy(const ByteSource& source, uint64_t size);
StoredArray open_npy(const std::string& path);
Tensor read_npy(const std::string& path);

bool is_npz_path(const std::string& path);
/// Only the errors of reading an array's elements name the file.
NamedArrays open_npz(const std::string& path);

void write_npy(const Tensor& tensor, const std::string& path, const Host& host = {});

}  // namespace circlet
