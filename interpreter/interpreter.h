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

inline constexpr double default_loop_work = 1e11;

struct InterpreterOptions {
  Mode mode = Mode::Fast;
  int threads = 1;
  /// Stops an endless loop. Entering a subgraph of IF or WHILE counts as one, and so does each of its operators.
  int64_t max_subgraph_instructions = 1 << 22;
  /// Stops one with a heavy body: how many elements and multiply-adds the operators of one WHILE may touch.
  double max_loop_work = default_loop_work;
  /// The one that `run` runs, and that counts as the main graph below: that of any signature.
  size_t graph = 0;
  /// If it is given, `run` ends with this node and gives no outputs.
  const Node* last_node = nullptr;
  /// Whether to save processor time and memory rather than latency, as suits a caller that has much else to do.
  bool is_thrifty = false;
  /// Otherwise a node is prepared when its turn comes, and only its weights are in memory. That suits a single run.
  bool keeps_weights = true;
};

/// Runs a model exactly as it is given. The model must outlive it.
class Interpreter {
 public:
  /// Sees each node of the main graph with its results just after it ran, or with its operands just before. The tensors
  /// are valid only during the call. It may put others of the same type in their place.
  using Observer = std::function<void(const Node& node, std::vector<Tensor>& tensors)>;

  /// Throws, naming the node, if the model holds something that cannot be run.
  explicit Interpreter(const Model& model, InterpreterOptions options = {});
  ~Interpreter();

  /// Checks the inputs against the model; their extents bind its dynamic dimensions.
  /// The results stay valid for as long as the caller holds them.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs, const Observer& after = {}, const Observer& before = {});
  /// One node of the main graph. The places of constants among its operands are left empty.
  std::vector<Tensor> run_node(const Node& node, std::vector<Tensor> operands, const Observer& before = {});

 private:
  class Engine;
  std::unique_ptr<Engine> engine_;
};

}  // namespace circlet
