#pragma once

// The flags of ONE's circle2circle and onnx2circle, and what each means here. Those that are
// options of ours as well are in driver/options.cpp.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "passes/engine/rule.h"

namespace circlet {

/// One of our rules or passes by its name. A rule may be narrowed to a part of what it matches.
struct RuleFilter {
  std::string_view name;
  /// Only at a node of one of these operators,
  std::vector<Op> at = {};
  /// and only if one of these makes an operand of it.
  std::vector<Op> after = {};
};

struct OneFlag {
  enum class Kind : uint8_t {
    Rewrites,  ///< Runs `filters`.
    Idle,      ///< Accepted, with nothing to do.
    Refused,   ///< Stops the run if it `would_touch` a graph.
  };
  std::string_view name;
  Kind kind;
  /// What it does, or why it does not.
  std::string_view text;
  std::vector<RuleFilter> filters = {};
  bool (*would_touch)(const Graph&) = nullptr;
};

std::span<const OneFlag> one_flags();
/// The line that `--help-all` and the manual have for it.
std::string summary_of(const OneFlag& flag);

/// Throws Unsupported if one of the options' refused flags would have changed the model.
void require_one_flags_supported(const PipelineOptions& options, const Model& model);

/// The rules that the options' flags ask for among `rules`, each narrowed to what its flag covers.
Rules selected_rules(const PipelineOptions& options, const Rules& rules);
/// Whether one of the options' flags asks for that rule or pass, or with no name for any.
bool selects(const PipelineOptions& options, std::string_view name = {});

/// As `pattern_pass`, but the rules also see through fused activations.
GraphPass pattern_pass_under_activations(Rules rules);

}  // namespace circlet
