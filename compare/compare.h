#pragma once

// Whether two models compute the same. docs/value-test.md defines the comparison.

#include <string>
#include <vector>

#include "compare/comparison.h"
#include "compare/inputs/input_generator.h"
#include "compare/metrics/scores.h"
#include "data/data_sets.h"
#include "interpreter/interpreter.h"
#include "ir/model.h"
#include "support/host.h"

namespace circlet {

class ModelPair;

struct CompareOptions {
  int64_t seed = 0;
  /// The number of generated inputs. The default takes each kind once.
  int64_t runs = InputGenerator::kinds;
  Tolerance tolerance = {};
  int threads = 1;
  bool is_thrifty = false;
  double max_loop_work = default_loop_work;
  /// Computed for each output. With any, the comparison goes on past a mismatch, since they are means over all inputs.
  std::vector<Score> scores = {};
  Host host = {};
};

/// A model, and what errors call it.
struct NamedModel {
  std::string name;
  const Model& model;
};

/// Compares candidate `b` with reference `a` on `data`, or on generated inputs if it is empty, up to the first
/// mismatch. Throws if a model cannot be run, or the two take different inputs.
Comparison compare_models(const NamedModel& a, const NamedModel& b, const CompareOptions& options = {},
                          const std::vector<DataSet>& data = {});
/// The same for two models that are already prepared.
Comparison compare_models(ModelPair& pair, const CompareOptions& options, const std::vector<DataSet>& data = {});

/// Compares a model with the outputs of `data`. Those have no float64 form, so the tolerance alone decides.
Comparison compare_with_data(const NamedModel& model, const std::vector<DataSet>& data,
                             const CompareOptions& options = {});

}  // namespace circlet
