#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/types/tensor.h"

namespace circlet {

/// An array whose type is known before any element is read. It is read once, in parts.
struct StoredArray {
  DType dtype;
  Ints extents;
  /// A copy of the next elements in row-major order, as a tensor of these extents.
  std::function<Tensor(const Ints&)> next;

  Type type() const { return {dtype, extents}; }
  Tensor whole() const { return next(extents); }
};

StoredArray as_stored_array(const Tensor& tensor);
/// The same array, with a prefix for the errors of reading it.
StoredArray with_context(const std::string& context, StoredArray array);

/// Those of an .npz file, or of a caller's sample. An array can be at fault only once it is opened.
struct NamedArrays {
  std::vector<std::string> names;
  std::function<StoredArray(const std::string& name)> open;
};

/// What `numpy.savez` calls an array that it gets without a name.
std::string unnamed_array(size_t position);
/// Which of the arrays is for each port. They are found by name, or else by position. A lone array is for a lone port.
std::vector<std::string> array_names_for(const std::vector<std::string>& ports, std::vector<std::string> arrays);

}  // namespace circlet
