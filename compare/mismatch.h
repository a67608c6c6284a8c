#pragma once

#include "compare/matching/reproducer.h"

namespace circlet {

/// Two models that differ, with the evidence.
struct Mismatch {
  Reproducer models;
  /// Its outcome is Different.
  Comparison comparison;
  /// If the models are one normalization alone, its node in A as errors name it.
  std::string norm = {};

  const SampleResult& sample() const { return *comparison.first_mismatch(); }
};

}  // namespace circlet
