#pragma once

#include <vector>

#include "ir/ops/op.h"

namespace circlet {

/// The entries of the FlexBuffer map of an operator with the trait Custom. Each holds the zero of its type.
inline std::vector<Attribute> custom_options(Op op) {
  const auto zero = []<class T>(const Key<T>& key) { return Attribute{std::string(key.name), T()}; };
  switch (op) {
    case Op::Erf: return {zero(Key<int64_t>{"T"})};  // TensorFlow's element type, as ONE writes it.
    case Op::LayerNorm: return {zero(attr::axis), zero(attr::epsilon)};
    case Op::GroupNorm: return {zero(attr::channel_axis), zero(attr::epsilon), zero(attr::groups)};
    case Op::MeanVarianceNorm: return {zero(attr::axes), zero(attr::epsilon)};
    default: return {};
  }
}

}  // namespace circlet
