#pragma once

#include <functional>
#include <memory>
#include <string>

#include "ir/types/packing.h"
#include "ir/types/tensor.h"

namespace circlet {

/// A tensor that is never edited and need not be in memory: it may lie in a mapped file, or be computed from
/// other constants on demand. So weights stream from the source file to the output one at a time.
class Constant {
 public:
  Constant(Tensor tensor);  // NOLINT(google-explicit-constructor)
  /// `steps` counts the evaluations that one call of `make` causes, and `cache_key`, if given, says what it computes.
  Constant(DType dtype, Ints extents, std::function<Tensor()> make, int steps = 0, std::string cache_key = {});

  DType dtype() const { return source_->dtype; }
  const Ints& extents() const { return source_->extents; }
  int64_t size() const { return product(extents()); }
  /// In a file.
  int64_t byte_size() const { return packed_size(dtype(), size()); }
  int steps() const { return source_->steps; }
  /// The same for all copies of one constant, and for all constants with one cache key: so a weight that several layers
  /// share is still one after each has transposed it.
  std::string identity() const;

  /// Reads or computes it anew. The memory is given back when the result dies.
  Tensor load() const { return source_->make(); }
  /// For a reader that only copies bytes. ONNX files do not align their tensors, so `load` has to copy most of them.
  Tensor load_unaligned() const { return source_->view ? source_->view() : load(); }
  /// The same constant, for which `load_unaligned` calls `view`.
  Constant with_unaligned_view(std::function<Tensor()> view) const;

 private:
  struct Source {
    DType dtype;
    Ints extents;
    std::function<Tensor()> make;
    int steps;
    std::string cache_key;
    std::function<Tensor()> view = {};
  };
  std::shared_ptr<const Source> source_;
};

}  // namespace circlet
