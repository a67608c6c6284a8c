#pragma once

// Whether a target takes a node or a model as it stands.

#include <optional>

#include "ir/model.h"
#include "target/target.h"

namespace circlet {

struct Violation {
  enum class Kind : uint8_t { Operator, Type, Rank, Form, DynamicShape, Dimension, Limit };
  Kind kind;
  /// Completes "the target does not take ...".
  std::string what;
};

/// The first thing that is wrong with a node, in the order of the kinds.
std::optional<Violation> find_violation(const Target& target, const Node& node);
std::optional<Violation> find_violation(const Tool& tool, const Node& node);

/// Whether its table has the node's operator with these types, whatever else legalization may have to mend.
bool takes_types(const Target& target, const Node& node);

/// Why the target, or one of its tools, does not take a node.
struct Objection {
  const Node* node;
  std::string reason;
};
/// Ends a sentence about a node with what the user can do.
using NodeAdvice = std::function<std::string(const Node&)>;
/// One line for all nodes of one operator that have the same reason.
std::vector<std::string> summarized(const std::vector<Objection>& objections, const NodeAdvice& advice = {});

/// The nodes that are written although a tool does not take them. None if it does not read such a model.
std::vector<Objection> find_fallbacks(const Tool& tool, const Model& model);
/// Completes "the target leaves it to the CPU ...". Empty for a node that runs on the NPU.
std::string cpu_reason(const Target& target, const Node& node);
/// The nodes that an NPU leaves to its host, but for those that only convert a float input or output.
std::vector<Objection> find_cpu_operators(const Target& target, const Model& model);
/// The normalizations that the target's table does not take. They are written only on request, or if they are
/// quantized.
std::vector<Objection> find_unrunnable_norms(const Target& target, const Model& model);

/// Whether it is an output or an operand that the target would overwrite.
bool is_clobbered(const Target& target, const Output& output);
bool is_clobbered(const Target& target, const Use& use);

/// All that is wrong with a model as it stands: a line for each node or input, which it names.
std::vector<std::string> find_violations(const Target& target, const Model& model);

/// Throws Unsupported if there are any. The message gives each cause once, followed by the `advice` for its node.
void require_legal(const Target& target, const Model& model, const NodeAdvice& advice);

/// The same for the inputs alone, if the target needs them static.
void require_static_inputs(const Target& target, const Model& model);

/// Throws Unsupported if `runtime` has no kernel for a quantized node, which was made for another target.
void require_quantized_kernels(const Target& runtime, const Model& model);

/// Whether it and all its tools take a float16 constant behind a DEQUANTIZE.
bool reads_half_weights(const Target& target);

/// All that keeps a model from running on a target: its violations, fallbacks and CPU operators, and the normalizations
/// and CUSTOM operators that may be written for it on request although it has no kernel for them.
std::vector<std::string> find_blockers(const Target& target, const Model& model);

}  // namespace circlet
