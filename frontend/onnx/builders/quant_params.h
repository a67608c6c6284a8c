#pragma once

// ONNX's quantized tensors are plain integers, whose scale comes with each use. In Circle the scale is part of the
// type.

#include <unordered_map>

#include "ir/build/op_builders.h"

namespace circlet::from_onnx {

/// A quantized value n stands for scale * (n - zero_point).
struct QuantParams {
  /// Both are scalars, or broadcast against the tensor. The zero point has the type of the integers.
  Expr scale, zero_point;
};

/// The parameters for a tensor of that rank, from scalars or vectors along `axis`. The zero point may be empty.
QuantParams params_along(int64_t axis, int64_t rank, Expr scale, Expr zero_point, DType stored);

/// The integers for a number of steps: halves round to even, and what does not fit saturates.
Expr nearest_integers(Expr steps, Expr zero_point);
/// integers - zero_point, as floats. Weights stay 8-bit in the file.
Expr steps_of(Expr integers, Expr zero_point);

/// The real values of weights of 4 or 8 bits that are quantized in blocks. They are stored as signed integers.
Expr dequantized_blocks(Builder& builder, const Constant& codes, Quantization blocks);

/// Quantizes by exact arithmetic, and remembers what each result stands for. So where the model only dequantizes it
/// again, it gets QUANTIZE and DEQUANTIZE, and the arithmetic is dead. Where it reads the integers, they are exact.
class QuantizationTracker {
 public:
  Expr quantize(Expr real, const QuantParams& params);
  Expr dequantize(Expr integers, const QuantParams& params) const;
  /// Records that `integers`, which it returns, are `real` quantized with `params`.
  Expr note(Expr integers, Expr real, const QuantParams& params);

 private:
  /// The floats that were quantized to `integers` with these parameters, moved as those were since. Empty if unknown.
  Expr source_of(Expr integers, const Quantization& quantization) const;

  struct Source {
    Expr real;
    Quantization quantization;
  };
  std::unordered_map<const Value*, Source> sources_;
};

}  // namespace circlet::from_onnx
