#pragma once

#include "interpreter/fast/gemm.h"
#include "ir/types/constant.h"

namespace circlet::fast {

/// The tiles of a layer and the steps of a decoder read the same weights. So all that ask for a constant in the same
/// `form`, in any interpreter, share what `pack` gives for as long as one of them holds it.
std::shared_ptr<const PackedMatrices> shared_weights(const Constant& weights, std::string_view form,
                                                     const std::function<PackedMatrices()>& pack);

}  // namespace circlet::fast
