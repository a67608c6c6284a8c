#pragma once

#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "ir/graph.h"

namespace circlet {

using CustomOption = std::variant<int64_t, float, std::string, Ints, std::vector<float>, std::vector<std::string>>;
using CustomOptions = std::map<std::string, CustomOption>;

/// The passthrough data that makes an opaque node the CUSTOM operator `code`, with these options in a FlexBuffer.
std::shared_ptr<const Passthrough> custom_operator(const std::string& code, const CustomOptions& options,
                                                   size_t input_count);

}  // namespace circlet
