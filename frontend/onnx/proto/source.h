#pragma once

// An ONNX file as plain structs. Only parse.cpp and parse_tensor.cpp see protobuf.

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "frontend/model_source.h"
#include "ir/types/constant.h"

namespace circlet::from_onnx {

/// The last opset whose operators the lowerings were written for.
inline constexpr int64_t newest_opset = 29;

// A few lines of functions that call each other can stand for any number of nodes.
inline constexpr int max_scope_depth = 64;
inline constexpr int64_t max_inlined_nodes = 1 << 18;

/// The type for a TensorProto.DataType. Throws Unsupported, naming it, if the IR has none.
/// Only a stored tensor may have 4 bits.
DType dtype_numbered(int64_t element_type, bool is_stored = false);
int64_t number_of(DType dtype);

/// A stored tensor, dense or sparse.
struct SourceTensor {
  std::string name;
  /// Throws if the data is missing or does not fit: so an error in a tensor that nothing needs does no harm.
  std::function<Constant()> read;
  int64_t element_type = 0;
};

/// An input or output of a graph, with what is declared of it.
struct Port {
  std::string name;
  /// False for a sequence, a map or an optional.
  bool is_tensor = true;
  int64_t element_type = 0;
  std::optional<Shape> shape = {};
};

struct SourceGraph;
using Subgraph = std::shared_ptr<const SourceGraph>;

/// In a function's body, stands for an attribute of the caller.
struct AttributeReference {
  std::string name;
};

/// Monostate for the kinds that no operator here takes.
using SourceAttribute = std::variant<std::monostate, int64_t, float, std::string, Ints, std::vector<float>,
                                     std::vector<std::string>, SourceTensor, Subgraph, AttributeReference>;
using SourceAttributes = std::map<std::string, SourceAttribute, std::less<>>;

struct SourceNode {
  /// Its own name, or else that of its first output.
  std::string name;
  /// "Add" in ONNX's own domain, "com.microsoft.Gelu" in another.
  std::string op;
  /// The version of its domain.
  int64_t opset = 0;
  /// An optional one that is left out has an empty name.
  std::vector<std::string> inputs, outputs;
  SourceAttributes attributes;

  std::vector<const SourceGraph*> subgraphs() const;
};

struct SourceGraph {
  std::string name;
  std::vector<Port> inputs, outputs;
  std::vector<SourceTensor> initializers;
  std::vector<SourceNode> nodes;
  /// What is declared of other tensors.
  std::vector<Port> value_info = {};
};

struct SourceFunction {
  SourceGraph body;
  SourceAttributes defaults;
};

struct SourceModel {
  SourceGraph graph;
  /// By the `op` of the nodes that call them.
  std::map<std::string, SourceFunction> functions;
  /// The version of ONNX's own domain.
  int64_t opset = 0;
  std::map<std::string, std::string> metadata = {};
};

/// `node "name" (Add)`, as errors name it.
std::string describe(const SourceNode& node);

/// Errors do not name the file: the caller adds that as context.
SourceModel parse_model_file(const ModelSource& source);
SourceTensor parse_tensor_file(const std::string& path);

}  // namespace circlet::from_onnx
