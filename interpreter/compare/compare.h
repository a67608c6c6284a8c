#pragma once

// Whether two models compute the same. docs/value-test.md defines the comparison.

#include <string>
#include <vector>

#include "interpreter/compare/comparison.h"
#include "interpreter/compare/scores.h"
#include "ir/model.h"

namespace circlet {

class ModelPair;

struct CompareOptions {
  int64_t seed = 0;
  /// The number of generated inputs. The default takes each kind once.
  int64_t runs = 5;
  Tolerance tolerance = {};
  int threads = 1;
  /// To take on each output. With any, the comparison goes on past a fault, since they are means over all inputs.
  std::vector<Score> scores = {};
};

/// A number of threads.
int all_cores();

/// A model, and what errors call it.
struct NamedModel {
  std::string name;
  const Model& model;
};

/// Tensors in the order of a model's inputs and outputs.
struct DataSet {
  std::string name;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs = {};
};

/// Compares `b` with `a` on the inputs of `data`, or without any on generated ones, up to the first fault.
/// Throws if a model cannot be run, or the two take different inputs.
Comparison compare_models(const NamedModel& a, const NamedModel& b, const CompareOptions& options = {},
                          const std::vector<DataSet>& data = {});
/// The same for two that stay set up.
Comparison compare_models(ModelPair& pair, const CompareOptions& options, const std::vector<DataSet>& data = {});

/// Compares a model with the outputs of `data`. Those have no float64 form, so the tolerance alone decides.
Comparison compare_with_data(const NamedModel& model, const std::vector<DataSet>& data,
                             const CompareOptions& options = {});

}  // namespace circlet
