#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/types/tensor.h"

namespace circlet {

struct Hdf5Sample {
  /// In the order of a model's inputs or outputs.
  std::vector<Tensor> tensors;
  /// Whether they are bare bytes, which take their types from the model.
  bool is_raw;
};

/// Reads either of ONE's layouts: the datasets /value/SAMPLE/POSITION, or one sample as /00000-NAME, /00001-NAME, ...
void read_hdf5(const std::string& path, const std::function<void(Hdf5Sample)>& visit);

}  // namespace circlet
