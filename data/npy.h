#pragma once

#include <string>

#include "ir/types/tensor.h"
#include "support/host.h"

namespace circlet {

Tensor read_npy(const std::string& path);
void write_npy(const Tensor& tensor, const std::string& path, const Host& host = {});

}  // namespace circlet
