#pragma once

// Whether a target takes a node or a model as it stands.

#include <optional>

#include "ir/model.h"
#include "target/target.h"

namespace circlet {

struct Violation {
  enum class Kind : uint8_t { Operator, Type, Rank, Form, DynamicShape, Dimension };
  Kind kind;
  /// Completes "the target does not take ...".
  std::string what;
};

/// The first thing that is wrong with a node, in the order of the kinds.
std::optional<Violation> find_violation(const Target& target, const Node& node);
std::optional<Violation> find_violation(const Tool& tool, const Node& node);

/// A node that is written although the target, or one of its tools, does not take it.
struct Gap {
  const Node* node;
  std::string reason;
};
/// Ends a sentence about a node with what the user can do.
using NodeAdvice = std::function<std::string(const Node&)>;
/// One line for all nodes of one operator that have the same reason.
std::vector<std::string> summarized(const std::vector<Gap>& gaps, const NodeAdvice& advice = {});

std::vector<Gap> find_gaps(const Target& target, const Model& model);
/// The normalizations that the target's table does not take. They are written only on request, or if they are
/// quantized.
std::vector<Gap> find_unrunnable_norms(const Target& target, const Model& model);

/// Whether it is an output or an operand that the target would overwrite.
bool is_clobbered(const Target& target, const Output& output);
bool is_clobbered(const Target& target, const Use& use);

/// All that is wrong with a model as it stands: a line for each node or input, which it names.
std::vector<std::string> find_violations(const Target& target, const Model& model);

/// Throws Unsupported if there are any. The message gives each cause once, followed by the `advice` for its node.
void require_legal(const Target& target, const Model& model, const NodeAdvice& advice);

/// The same for the inputs alone, if the target needs them static.
void require_static_inputs(const Target& target, const Model& model);

/// Whether it and all its tools take a float16 constant behind a DEQUANTIZE.
bool reads_half_weights(const Target& target);

/// All that keeps a model from running on a target: its `find_violations` and `find_gaps`, and the normalizations and
/// CUSTOM operators that may be written for it on request although it has no kernel for them.
std::vector<std::string> find_blockers(const Target& target, const Model& model);

}  // namespace circlet
