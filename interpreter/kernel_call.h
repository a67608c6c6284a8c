#pragma once

// What a kernel is given, be it a reference kernel or a fast one.

#include <span>
#include <vector>

#include "interpreter/memory.h"
#include "ir/ops/op.h"
#include "ir/types/tensor.h"

namespace circlet {

using Tensors = std::vector<Tensor>;

/// A tensor whose elements are known to be of type T.
template <class T>
class TypedTensor : public Tensor {
 public:
  /// Converts the elements if they are of another type.
  explicit TypedTensor(const Tensor& tensor) : Tensor(tensor.converted(dtype_of<T>())), data_(as<T>().data()) {}

  T* data() const { return data_; }
  T& operator[](int64_t index) const { return data_[index]; }

 private:
  T* data_;
};

/// An operator with the values of its operands. Inference has checked them, and some result is not empty.
struct KernelCall : OpView {
  std::span<const Tensor> operands;
  /// All dimensions are static.
  std::span<const Type> results;
  /// Null for the heap.
  MemoryPool* memory = nullptr;

  template <class T>
  T operator[](const Key<T>& key) const {
    return attributes[key];
  }
  bool has(size_t index) const { return index < inputs.size() && inputs[index]; }
  const Tensor& operand(size_t index) const { return operands[index]; }
  template <class T>
  TypedTensor<T> read(size_t index) const {
    return TypedTensor<T>(operands[index]);
  }
  /// The only element of an operand, as an axis of a tensor of that rank.
  int64_t axis(size_t index, int64_t rank) const { return resolve_axis(operands[index].to_ints()[0], rank); }

  Ints result_extents(size_t index = 0) const { return results[index].shape.extents(); }
  Tensor allocate(DType dtype, Ints extents) const { return circlet::allocate(memory, dtype, std::move(extents)); }
  /// Room for a result, not initialized.
  Tensor make(size_t index = 0) const { return allocate(results[index].dtype, result_extents(index)); }
  /// The same in the type that the kernel computes in.
  template <class T>
  TypedTensor<T> make(size_t index = 0) const {
    return TypedTensor<T>(allocate(dtype_of<T>(), result_extents(index)));
  }
};

}  // namespace circlet
