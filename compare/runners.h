#pragma once

// Models that are set up once for all the runs of a comparison: packing the weights costs more than a run.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compare/compare.h"
#include "compare/inputs/input_domains.h"
#include "interpreter/interpreter.h"

namespace circlet {

/// Sets up each mode but the fast one only when it is first needed. Errors name the model.
class ModelRunner {
 public:
  ModelRunner(NamedModel subject, const CompareOptions& options, bool keeps_weights = true);

  const Model& model() const { return subject_.model; }
  std::vector<Tensor> run(Mode mode, const std::vector<Tensor>& inputs, const Interpreter::Observer& observer = {});
  std::vector<Tensor> run_node(const Node& node, std::vector<Tensor> operands);

 private:
  Interpreter& in(Mode mode);

  NamedModel subject_;
  InterpreterOptions options_;
  std::map<Mode, Interpreter> interpreters_;
};

enum class Side : uint8_t { Reference, Candidate };

/// Two models that take the same inputs. All lists of ports and tensors are in A's order.
class ModelPair {
 public:
  static constexpr size_t binding_choices = 6;

  ModelPair(const NamedModel& a, const NamedModel& b, const CompareOptions& options, bool keeps_weights = true);

  ModelRunner& runner(Side side) { return side == Side::Reference ? a_ : b_; }
  const Model& model(Side side) const { return (side == Side::Reference ? a_ : b_).model(); }
  const Graph& graph(Side side) const { return model(side).main(); }
  std::vector<const Value*> inputs(Side side) const;
  /// One of `binding_choices` ways to bind the dimensions that are dynamic in both models.
  DimBindings dim_bindings(size_t choice) const;
  /// Of A, under that choice.
  const std::vector<InputDomain>& input_domains(size_t choice);
  std::vector<Tensor> draw_inputs(InputGenerator& generator, size_t choice);
  /// This and `run` on B need as many outputs in both models.
  std::vector<Output> outputs(Side side) const;
  std::vector<Tensor> run(Side side, Mode mode, const std::vector<Tensor>& inputs,
                          const Interpreter::Observer& observer = {});

 private:
  ModelRunner a_, b_;
  Ints input_order_, output_order_;
  std::map<size_t, std::vector<InputDomain>> domains_;
};

/// Runs `work`. Returns why the input was rejected, if it was: what is merely beyond the interpreter still throws.
template <class Work>
std::optional<std::string> rejection(const Work& work) {
  try {
    work();
    return std::nullopt;
  } catch (const InvalidInput& error) {
    return error.what();
  }
}

}  // namespace circlet
