#pragma once

// Models that are set up once for all the runs of a comparison: packing the weights costs more than a run.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "interpreter/compare/compare.h"
#include "interpreter/compare/sizes.h"
#include "interpreter/interpreter.h"

namespace circlet {

/// Sets up each mode but the fast one only when it is first needed. Errors name the model.
class ModelRunner {
 public:
  ModelRunner(NamedModel subject, int threads);

  const Model& model() const { return subject_.model; }
  std::vector<Tensor> run(Mode mode, const std::vector<Tensor>& inputs, const Interpreter::Observer& observer = {});

 private:
  Interpreter& in(Mode mode);

  NamedModel subject_;
  int threads_;
  std::map<Mode, Interpreter> interpreters_;
};

enum class Party : uint8_t { A, B };

/// Two models that take the same inputs. All lists of ports and tensors are in A's order.
class ModelPair {
 public:
  static constexpr size_t size_choices = 6;

  ModelPair(const NamedModel& a, const NamedModel& b, int threads);

  const Model& model(Party party) const { return (party == Party::A ? a_ : b_).model(); }
  const Graph& graph(Party party) const { return model(party).main(); }
  std::vector<const Value*> inputs(Party party) const;
  /// One of `size_choices` ways to settle the sizes that both leave unknown.
  Sizes sizes(size_t choice) const;
  /// This and `run` on B need as many outputs in both models.
  std::vector<Output> outputs(Party party) const;
  std::vector<Tensor> run(Party party, Mode mode, const std::vector<Tensor>& inputs,
                          const Interpreter::Observer& observer = {});

 private:
  ModelRunner a_, b_;
  Ints input_order_, output_order_;
};

/// Runs `work`. Returns why the input was rejected, if it was: what is merely beyond the interpreter still throws.
template <class Work>
std::optional<std::string> rejection(const Work& work) {
  try {
    work();
    return std::nullopt;
  } catch (const Unsupported&) {
    throw;
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace circlet
