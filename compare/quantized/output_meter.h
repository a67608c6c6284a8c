#pragma once

// The energy of an output hides its small parts: boxes in pixels hide the scores beside them. So each output is judged
// by its worst part. docs/value-test.md defines the parts.

#include <functional>
#include <map>

#include "compare/metrics/signal_to_noise.h"
#include "interpreter/interpreter.h"

namespace circlet {

struct OutputError {
  std::string name;
  /// Of the worst part.
  SignalToNoise ratio = {};
  /// Which that is, if there are several.
  std::string part = {};
  /// For integers and booleans: the share of the elements that are equal.
  std::optional<double> agreement = {};
};

/// Finds where the elements of a float model's outputs come from. The graph must outlive it.
class OutputParts {
 public:
  explicit OutputParts(const Graph& graph);

  /// The outputs for one sample, and for each element the number of its channel among those of all sources.
  struct Expected {
    std::vector<Tensor> outputs, labels;
  };
  /// `run` runs the model on `inputs` with that observer.
  Expected expected(const std::vector<Tensor>& inputs,
                    const std::function<std::vector<Tensor>(const Interpreter::Observer&)>& run) const;

 private:
  friend class OutputMeter;

  /// A tensor that gets into an output by being moved. Without an axis, it counts as one channel.
  struct Source {
    const Value* value;
    std::optional<int64_t> axis;
    int64_t first_label, channels;
  };

  const Graph& graph_;
  std::vector<const Node*> moves_;
  std::vector<Source> sources_;
};

/// Adds up the error of some samples.
class OutputMeter {
 public:
  explicit OutputMeter(const OutputParts& parts) : parts_(parts), sums_(parts.graph_.outputs().size()) {}

  void add(const OutputParts::Expected& expected, const std::vector<Tensor>& actual);
  void add(const OutputMeter& other);
  std::vector<OutputError> errors() const;

 private:
  struct Sums {
    double count = 0, values = 0, squares = 0, noise = 0;

    void add(const Sums& other);
    double variance() const { return std::max(squares / count - std::pow(values / count, 2), 0.0); }
    SignalToNoise ratio() const;
  };

  /// The channels of a source, in runs of a similar spread, the widest first.
  static std::vector<Sums> pooled(std::span<const Sums> channels);

  const OutputParts& parts_;
  /// By output, and then by label.
  std::vector<std::vector<Sums>> sums_;
};

}  // namespace circlet
