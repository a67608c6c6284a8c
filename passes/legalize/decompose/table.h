#pragma once

// The one table of the decompositions of arithmetic. The legalizer, the quantizer and ONE's flags all read it.

#include "passes/engine/rule.h"

namespace circlet {

struct Decomposition {
  /// The tensors for which it is right. One for quantized tensors may be a little off, and keeps its ranges small.
  enum Types : uint8_t { Floats = 1, Integers = 2, Quantized = 4, Plain = Floats | Integers };
  enum class Note : uint8_t {
    None,
    /// No other row leads back to its operator, so the legalizer may use it whatever the target has.
    OneWay,
    /// It may clamp an infinity that the operator itself would pass on, and that restore_infinities looks for.
    Clamps,
    /// Its operand, which for a DIV is the divisor, must not be negative.
    OfPositive,
  };

  const char* name;
  Op op;
  int types;
  /// The arithmetic that it builds. RESHAPE and the like are left to fail by name.
  std::vector<Op> builds;
  std::function<Rewrite(const Match&)> rewrite;
  Note note = Note::None;
};

/// For each operator that the target lacks in that quantized type, the rows on the shortest routes to those that it
/// has.
std::vector<const Decomposition*> quantized_routes(const Target& target, DType dtype);

/// The rules of the rows that are one-way.
Rules arithmetic_decompositions();
Rule decomposition_named(std::string_view name);
/// For a model that is being quantized, so the row may be one that is a little off.
Rule quantized_decomposition_named(std::string_view name);

/// Whether the pass restore_infinities has run.
enum class Infinities : uint8_t { NotYetRestored, Restored };
/// For each other operator that the target lacks in float32, the rules on the shortest routes to those that it has.
Rules float_routes(const Target& target, Infinities infinities);
/// What the target would need for such a route around a node, as the end of a sentence. Empty if there is none.
std::string missing_routes(const Target& target, const Node& node);

}  // namespace circlet
