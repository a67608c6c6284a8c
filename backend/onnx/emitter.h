#pragma once

// In the IR a quantized operator reads and gives integers. In ONNX it is the float operator, between a DequantizeLinear
// for each operand and a QuantizeLinear for each result. The emitter adds those, so operators.cpp sees only real
// values.

#include <unordered_map>

#include "backend/circle/equal_constants.h"
#include "backend/onnx/document.h"
#include "backend/onnx/write_onnx.h"

namespace circlet::onnx_writer {

/// Throws Unsupported, with the node, for what ONNX cannot express.
Document document_of(const Model& model, const OnnxOptions& options);

/// Adds the nodes of one graph of the IR to a graph of the file.
class Emitter {
 public:
  /// What all emitters of a model have in common.
  struct Shared {
    const Model& model;
    const OnnxOptions& options;
    Document& document;
    circle_writer::EqualConstants equal_constants;
    /// By what they hold.
    std::unordered_map<std::string, Wire*> initializers = {};
  };

  Emitter(Shared& shared, GraphProto& graph) : shared_(shared), graph_(graph) {}

  void emit_main_graph();
  /// Adds another graph of the model to `into`, on these real values, and returns those of its outputs.
  Wires inline_graph(int64_t index, const Wires& arguments, GraphProto& into);

  // For the rows of the table.

  const Node& node() const { return *node_; }
  const Value& operand(size_t index) const { return *node_->inputs[index]; }
  const Shape& shape() const { return node_->output()->type.shape; }
  template <class T>
  T operator[](const Key<T>& key) const {
    return node_->attributes[key];
  }
  GraphProto& graph() { return graph_; }
  const OnnxOptions& options() const { return shared_.options; }

  /// The real values of an operand. Null if it is left out.
  Wire* input(size_t index);
  /// The same, from integers that keep their sign even where the others lose it.
  Wire* signed_input(size_t index);
  /// Those of all operands from `first` on.
  Wires inputs(size_t first = 0);
  /// Dimensions, axes and indices, which are int64 in ONNX.
  Wire* int64_input(size_t index);
  /// An operand of one element, at rank 0.
  Wire* scalar_input(size_t index);

  Wire* add(const std::string& type, const Wires& inputs, const AttributeProtos& attributes = {});
  Wires add_many(const std::string& type, const Wires& inputs, size_t outputs, const AttributeProtos& attributes = {});
  Wire* add_wire(const std::string& suffix) { return shared_.document.add_wire(scope_ + "#" + suffix); }
  Wire* constant(const Tensor& tensor);
  Wire* ints(const Ints& values) { return constant(Tensor::of({std::ssize(values)}, values)); }
  /// In the type of the result's real values.
  Wire* number(double value);
  Wire* cast(Wire* x, DType dtype) { return add("Cast", {x}, {{"to", data_type_of(dtype)}}); }
  Wire* clamped(Wire* x, const Interval& bounds);
  /// x on the grid of a quantized result. It must stand between any two nodes of a row, or both would run in float.
  Wire* rounded(Wire* x);
  void require_opset(int64_t opset) { shared_.document.opset = std::max(shared_.document.opset, opset); }

 private:
  /// A value in one element type, with its real values once they have been asked for.
  struct Form {
    Type type;
    Wire* stored;
    Wire* real = nullptr;
  };

  void emit_nodes(const Graph& graph);
  void emit_node(const Node& node);
  Wire* activated(Wire* x);
  void define(const Value& value, Wire* real);
  Form& form_of(const Value& value, const Type& type);
  Wire* real_values(const Value& value, const Type& type);
  Wire* initializer(const Value& value, DType dtype);
  /// QuantizeLinear or DequantizeLinear.
  Wire* convert(const std::string& conversion, Wire* x, const Type& type);
  /// That of an activation in the file.
  Type stored_type(const Type& type) const;
  void add_output(const Output& output);

  Shared& shared_;
  GraphProto& graph_;
  const Node* node_ = nullptr;
  /// New wires are named after it.
  std::string scope_;
  /// The first is the one that the others are converted from.
  std::unordered_map<const Value*, std::deque<Form>> forms_;
};

/// The type of a tensor's real values.
DType real_dtype(const Type& type);

/// The table: the real values of the results of the emitter's node, before its fused activation.
Wires emit_operator(Emitter& e);

}  // namespace circlet::onnx_writer
