#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "ir/build/builder.h"

namespace circlet::from_onnx {

using Elementwise = std::function<Expr(Expr)>;
/// Hands out the next value of the parameter "alpha" or "beta", if one is given.
using ActivationParameters = std::function<std::optional<float>(std::string_view)>;

/// An activation as recurrent and fused operators name it in an attribute.
Elementwise activation_named(std::string_view name, const ActivationParameters& parameters);

}  // namespace circlet::from_onnx
