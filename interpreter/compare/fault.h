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

}  // namespace circlet
