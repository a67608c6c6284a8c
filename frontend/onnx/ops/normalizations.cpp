// Normalizations, each as one NORM.
#include "frontend/onnx/lowering.h"

namespace circlet::from_onnx {
namespace {

std::vector<Expr> lower_layer_norm(Call& call) {
  const Expr x = call.input(0), scale = call.input(1), shift = call.optional_input(2);
  const Normalization norm{iota(resolve_axis(call.integer("axis", -1), x.rank()), x.rank()),
                           call.number("epsilon", 1e-5F)};
  const Expr wide = cast(x, computing_type(call, x.dtype()));
  const Expr y = wide.dtype() == x.dtype() ? normalize(x, norm, scale, shift)
                                           : affine(cast(normalize(wide, norm), x.dtype()), scale, shift);
  if (!call.wants_output(1) && !call.wants_output(2)) return {y};
  const DType stash = stash_type(call);
  const Expr centre = mean(wide, norm.axes);
  return {y, cast(centre, stash), cast(rsqrt(mean(square(wide - centre), norm.axes) + norm.epsilon), stash)};
}

}  // namespace

Lowerings normalization_lowerings() {
  static constexpr Lowering table[] = {
      {"LayerNormalization", lower_layer_norm},
  };
  return table;
}

}  // namespace circlet::from_onnx
