#pragma once

// Every float tensor is float32 while a model is lowered, whatever its type in the file. The other types are left only
// at the graph's inputs and outputs.

#include <set>

#include "frontend/import_options.h"
#include "frontend/onnx/proto/source.h"
#include "ir/build/op_builders.h"

namespace circlet::from_onnx {

class Floats {
 public:
  explicit Floats(const SourceModel& model);

  /// The type of an input or output that is declared as `dtype`.
  DType port_type(DType dtype);
  /// `x` as lowerings see it. A large constant is converted only when it is written.
  Expr computed(Expr x);
  /// What ONNX's Cast makes of `x`.
  Expr converted(Expr x, DType dtype);

  bool computes_in_halves() const { return computes_in_halves_; }

  /// Warns about the element types that were replaced.
  void notify(const ImportOptions& options) const;

 private:
  /// Whether the model takes or stores 16-bit floats. If so, a Cast to them is only a step of computing in them. If
  /// not, it is there for its rounding.
  bool computes_in_halves_;
  std::set<DType> replaced_;
};

/// In a model of 16-bit floats, GELU's constants are rounded too far for it to be recognized. Where a whole GELU is
/// spelled with such roundings, gives it the exact constants. Other readers of the same constants keep their values.
void restore_gelu_constants(Graph& graph);

}  // namespace circlet::from_onnx
