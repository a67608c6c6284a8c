#pragma once

#include <optional>
#include <string>
#include <vector>

#include "interpreter/compare/metrics.h"
#include "interpreter/compare/verdict.h"

namespace circlet {

/// One output on one input.
struct Finding {
  Verdict verdict = Verdict::Equal;
  /// In float32. Empty if the shapes or types differ.
  std::optional<Metrics> metrics = {};
  /// What led to any verdict but Equal.
  std::string reason = {};
};

/// One input.
struct Trial {
  std::string name;
  std::vector<Tensor> inputs = {};
  /// One for each output, or none if the input was skipped.
  std::vector<Finding> findings = {};
  std::string why_skipped = {};

  bool shows_fault() const;
};

/// Numbered as value-test exits.
enum class Outcome : uint8_t { Equal, Different, Undecided };

struct Comparison {
  /// The names of the first model's outputs.
  std::vector<std::string> outputs;
  /// Only one that shows a fault keeps its inputs, and it is the last.
  std::vector<Trial> trials = {};

  /// An output over all trials: its fault if it has one, else its best verdict with the worst metrics that got it.
  /// Empty if every input was skipped.
  std::optional<Finding> summary(size_t output) const;
  /// Equal only if no input shows a fault, and each output was found equal on some input.
  Outcome outcome() const;
};

}  // namespace circlet
