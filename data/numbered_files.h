#pragma once

// Tensors in files named by a prefix and a position, as ONE's tools exchange them: IN0, IN1, ...

#include <span>
#include <string>
#include <vector>

#include "frontend/import_options.h"
#include "ir/graph.h"
#include "support/host.h"

namespace circlet {

/// Of one tensor of each type. Throws for a dynamic shape.
int64_t raw_size(std::span<const Type> types);
/// Cuts raw bytes into one tensor for each type.
std::vector<Tensor> from_raw(std::span<const std::byte> bytes, std::span<const Type> types);

struct NumberedInputs {
  std::vector<Tensor> tensors;
  bool any_npy = false;
};

/// Reads each input of `graph` from PREFIX0.npy, or else as raw bytes from PREFIX0. The prefix x.npy stands for
/// x0.npy, x1.npy, ..., or for itself if there is one input. `shapes` gives the dynamic dimensions.
NumberedInputs read_numbered_inputs(const Graph& graph, const std::string& prefix, const InputShapes& shapes,
                                    const Host& host);
/// Names files in the same way. They are .npy files if `npy` is set or the prefix ends so.
void write_numbered_outputs(const std::vector<Tensor>& tensors, const std::string& prefix, bool npy, const Host& host);

}  // namespace circlet
