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
/// Which of the arrays is for each port. They are found by name, or else as `numpy.savez` names those that it gets
/// unnamed. A lone array is for a lone port.
std::vector<std::string> array_names_for(const std::vector<std::string>& ports, std::vector<std::string> arrays);
/// The arrays for these ports.
std::vector<Tensor> read_npz(const std::string& path, const std::vector<std::string>& ports);

void write_npy(const Tensor& tensor, const std::string& path, const Host& host = {});

}  // namespace circlet
