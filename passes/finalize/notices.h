#pragma once

// Passes that change nothing, and tell the user what will go wrong in the target's tools.

#include "passes/engine/pass.h"

namespace circlet {

/// `node "a" (ADD) and 3 more: text`. There must be a node.
void notify_of(PassContext& context, const std::vector<const Node*>& nodes, std::string_view text);

/// Such as "2 ADD, 1 MUL".
std::string counts_text(const std::map<std::string, int64_t>& counts);

/// One notice for each operator and reason among the nodes that one of the target's tools does not take, and one for
/// each tool for all that is due to quantization.
bool report_fallbacks(Model& model, PassContext& context);

/// One notice for each reason for which the target leaves nodes to the CPU, or one for a whole float model.
bool report_cpu_operators(Model& model, PassContext& context);

/// One notice for all constants that hold an infinity or the largest float, which ONE's quantizer cannot scale.
bool report_extreme_constants(Model& model, PassContext& context);

/// One notice for the operators of a quantized model that compute in floats, and a remark with the reason for each.
bool report_float_operators(Model& model, PassContext& context);

bool report_slow_convolutions(Model& model, PassContext& context);

}  // namespace circlet
