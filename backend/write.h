#pragma once

// Each file is written under a temporary name and renamed, so a failure leaves an earlier file whole.

#include <string>

#include "ir/model.h"

namespace circlet {

/// No operator may be Internal, and each output must be a value of its own (passes/finish.h sees to both).
void write_circle(const Model& model, const std::string& path);
void write_npy(const Tensor& tensor, const std::string& path);
/// The bytes alone, as ONE's tools exchange tensors.
void write_raw(const Tensor& tensor, const std::string& path);

}  // namespace circlet
