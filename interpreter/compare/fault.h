#pragma once

#include "interpreter/compare/excerpt.h"

namespace circlet {

/// Two models that differ, with the evidence.
struct Fault {
  Excerpt models;
  /// Its outcome is Different.
  Comparison comparison;
  /// If the models are one normalization alone, its node in A as errors name it.
  std::string norm = {};

  const Trial& trial() const { return *comparison.first_fault(); }
};

/// Compares the two as `compare_models` does, and keeps them if they differ.
std::optional<Fault> find_fault(Excerpt models, const CompareOptions& options, const std::vector<DataSet>& data = {});

}  // namespace circlet
