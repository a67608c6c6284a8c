#pragma once

#include "ir/types/tensor.h"

namespace circlet {

/// Calls `work` with the elements of each tensor. Those of float32, the usual case, are not copied.
template <class Work, class... Others>
auto on_elements(const Work& work, const Tensor& first, const Others&... others) {
  if (first.dtype() == DType::F32 && ((others.dtype() == DType::F32) && ...)) {
    return work(first.as<const float>(), others.template as<const float>()...);
  }
  return [&](const auto&... wide) { return work(wide.template as<const double>()...); }(
             first.converted(DType::F64), others.converted(DType::F64)...);
}

}  // namespace circlet
