#pragma once

#include <string>
#include <vector>

#include "ir/types/tensor.h"

namespace circlet {

struct Hdf5Samples {
  /// By sample, the tensors in the order of a model's inputs or outputs.
  std::vector<std::vector<Tensor>> samples;
  /// Whether they are bare bytes, which take their types from the model.
  bool is_raw = false;
};

/// Reads either of ONE's layouts: the datasets /value/SAMPLE/POSITION, or one sample as /00000-NAME, /00001-NAME, ...
Hdf5Samples read_hdf5(const std::string& path);

}  // namespace circlet
