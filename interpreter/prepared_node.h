#pragma once

#include <optional>

#include "interpreter/fast/kernels.h"
#include "interpreter/interpreter.h"

namespace circlet {

/// What the nodes of one interpreter share.
struct Runtime {
  explicit Runtime(const InterpreterOptions& options)
      : mode(options.mode),
        is_thrifty(options.is_thrifty),
        threads(mode == Mode::Fast ? options.threads : 1, options.is_thrifty) {}

  Mode mode;
  bool is_thrifty;
  MemoryPool memory;
  fast::ThreadPool threads;

  /// The type in which this mode holds elements that the model declares as `dtype`.
  DType held_as(DType dtype) const { return mode == Mode::Reference64 && dtype == DType::F32 ? DType::F64 : dtype; }
  /// Whether `tensor` may stand for a value of that type.
  bool fits(const Tensor& tensor, const Type& type) const;
};

/// A node that calls no subgraph, made ready to run.
class PreparedNode {
 public:
  PreparedNode(const Node& node, Runtime& runtime);

  /// Whether the kernel keeps its own copy of that operand, which `run` then does without.
  bool has_packed(size_t operand) const { return contains(kernel_.packed, operand); }
  Tensors run(Tensors operands) const;

 private:
  void choose_kernel();
  Tensors run_kernel(const Tensors& operands) const;
  Tensors run_dequantized(Tensors operands) const;

  const Node& node_;
  Runtime& runtime_;
  /// For a quantized node that has no integer kernel: the same on floats.
  std::shared_ptr<const Graph> in_floats_;
  /// The one that the kernel computes: `node_`, or the one in floats.
  const Node* computed_ = &node_;
  Attributes attributes_;
  fast::Prepared kernel_;
  /// The result types, unless they must be inferred from the operands of each run.
  std::optional<std::vector<Type>> settled_;
};

}  // namespace circlet
