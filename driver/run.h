#pragma once

#include "driver/options.h"
#include "frontend/model_source.h"
#include "interpreter/interpreter.h"
#include "ir/metadata/signatures.h"

namespace circlet::driver {

/// The model in the form that the interpreter runs best, unless the options ask for it as it is.
Model read_for_running(const ModelSource& source, const RunOptions& options, const Host& host = {});
InterpreterOptions interpreter_options(const Model& model, const RunOptions& options);

/// A model that is read, fused and prepared once, for any number of runs.
class Runner {
 public:
  Runner(const ModelSource& source, const RunOptions& options, const Host& host = {});

  const RunOptions& options() const { return options_; }
  const Model& model() const { return model_; }
  const Graph& graph() const { return model_.graphs[graph_of_signature(model_, options_.signature)]; }
  /// Errors name the model.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs, const Interpreter::Observer& observer = {});

 private:
  std::string name_;
  RunOptions options_;
  Model model_;
  Interpreter interpreter_;
};

struct RunRequest {
  ModelSource model;
  /// The prefixes of the tensor files: see data/numbered_files.h.
  std::string inputs = {}, outputs = {};
  RunOptions options = {};
};

struct RunResult {
  struct NodeTime {
    std::string op, description;
    /// The mean over all runs. IF and WHILE count with all that their subgraphs do.
    double milliseconds = 0;
  };
  /// Of each run.
  std::vector<double> milliseconds;
  /// With --profile, in the order of execution.
  std::vector<NodeTime> nodes;
  /// If there were several: their names, in the order in which their results are stacked.
  std::vector<std::string> samples;
};

/// What circle-interpreter does.
RunResult run(const RunRequest& request, const Host& host = {});

}  // namespace circlet::driver
