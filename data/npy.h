#pragma once

#include <string>
#include <vector>

#include "ir/types/tensor.h"
#include "support/host.h"
#include "support/mapped_file.h"

namespace circlet {

Tensor parse_npy(const MappedFile& file);
Tensor read_npy(const std::string& path);

bool is_npz_path(const std::string& path);
/// The arrays for these ports. They are found by name, or else in the order in which `numpy.savez` got them unnamed.
std::vector<Tensor> read_npz(const std::string& path, const std::vector<std::string>& ports);

void write_npy(const Tensor& tensor, const std::string& path, const Host& host = {});

}  // namespace circlet
