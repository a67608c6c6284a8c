#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "ir/model.h"

namespace circlet {

enum class Mode : uint8_t {
  /// Planned memory, packed weights, SIMD and threads.
  Fast,
  /// The plain kernels.
  Reference,
  /// The plain kernels with every float32 widened, outputs too: it tells rounding from a bug.
  Reference64,
};

struct InterpreterOptions {
  Mode mode = Mode::Fast;
  int threads = 1;
  /// Stops an endless loop. Entering a subgraph of IF or WHILE is a step, and so is each of its operators.
  int64_t max_subgraph_steps = 1 << 22;
};

/// Runs a model exactly as it is given. The model must outlive it.
class Interpreter {
 public:
  /// Sees each node of the main graph just after it ran. Its results are valid only during the call.
  using Observer = std::function<void(const Node& node, const std::vector<Tensor>& results)>;

  /// Throws, naming the node, if the model holds something that cannot be run.
  explicit Interpreter(const Model& model, InterpreterOptions options = {});
  ~Interpreter();

  /// Checks the inputs against the model; their extents bind its dynamic dimensions.
  /// The results stay valid for as long as the caller holds them.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs, const Observer& observer = {});

 private:
  class Engine;
  std::unique_ptr<Engine> engine_;
};

}  // namespace circlet
