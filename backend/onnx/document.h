#pragma once

// An ONNX model before it is encoded.

#include <deque>
#include <map>
#include <variant>

#include "ir/types/constant.h"

namespace circlet::onnx_writer {

/// A tensor of the file. Its name is a wish until all are known, and those of the model's ports come first.
struct Wire {
  std::string name;
  bool is_port = false;
};
/// An optional input that is left out is null.
using Wires = std::vector<Wire*>;

struct GraphProto;

struct AttributeProto {
  std::string name;
  std::variant<int64_t, float, std::string, Ints, std::shared_ptr<const GraphProto>> value;
};
using AttributeProtos = std::vector<AttributeProto>;

struct NodeProto {
  std::string type;
  Wires inputs, outputs;
  AttributeProtos attributes;
};

struct GraphProto {
  struct Port {
    Wire* wire;
    DType dtype;
    Shape shape;
  };
  std::string name;
  std::vector<Port> inputs = {}, outputs = {};
  std::vector<NodeProto> nodes = {};
};

struct Document {
  struct Initializer {
    Wire* wire;
    Constant data;
  };

  GraphProto graph;
  std::deque<Wire> wires = {};
  /// Those of all graphs, since a subgraph sees the main one's.
  std::vector<Initializer> initializers = {};
  /// Older consumers read older opsets, so it rises only for a node that needs it. Each node is valid in all from here
  /// on.
  int64_t opset = 18;
  std::map<std::string, std::string> metadata = {};

  Wire* add_wire(std::string name) { return &wires.emplace_back(Wire{std::move(name)}); }
};

/// Its number in TensorProto.DataType. Throws Unsupported if it has none.
int64_t data_type_of(DType dtype);

}  // namespace circlet::onnx_writer
