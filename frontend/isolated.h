#pragma once

#include <functional>
#include <vector>

#include "ir/tensor.h"

namespace circlet {

/// Runs `read` in a process of its own, for a library that crashes or hangs on some damaged files.
/// Throws what `read` throws, and calls the file damaged if that process dies or takes longer than `seconds`.
std::vector<Tensor> read_isolated(const std::function<std::vector<Tensor>()>& read, unsigned seconds);

}  // namespace circlet
