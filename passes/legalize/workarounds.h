#pragma once

#include "passes/engine/rule.h"
#include "target/target.h"

namespace circlet {

/// The rewrite of a node that violates a constraint. An operator whose constraint has none is decomposed instead.
struct Workaround {
  std::string_view constraint;
  Rewrite (*rewrite)(const Match&);
};

std::vector<Workaround> one_workarounds();
std::vector<Workaround> onert_workarounds();
std::vector<Workaround> micro_workarounds();
std::vector<Workaround> htp_workarounds();

/// A norm or a PRELU without its parameters, which follow as arithmetic.
Rewrite apply_parameters_apart(const Match& m);

/// The workarounds for these constraints, as rules.
Rules constraint_workarounds(const std::vector<const Constraint*>& constraints);

/// Stores each output that is a float16 constant in float32, behind a CAST. No folding may follow.
bool cast_float16_outputs(Graph& graph, PassContext& context);

/// Passes the condition of an IF that has no other operand to its branches, which ignore it.
bool give_if_an_argument(Model& model, PassContext& context);

/// Whether it is the workaround for a constant on the left of BATCH_MATMUL, which folding would undo.
bool disguises_constant(const Value& value);

}  // namespace circlet
