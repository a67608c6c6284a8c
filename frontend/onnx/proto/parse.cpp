// From protobuf's classes to the structs of source.h.
#include <cctype>

#include "frontend/onnx/proto/parse_tensor.h"
#include "frontend/onnx/proto/source.h"
#include "frontend/onnx/proto/wire.h"

namespace circlet::from_onnx {
namespace {

/// What lies too deep, or calls itself, counts as nothing: inlining soon reports that error.
double nodes_in(const SourceNode& node, const SourceModel& model, std::map<const SourceGraph*, double>& counts,
                int depth = 0) {
  std::vector<const SourceGraph*> bodies = node.subgraphs();
  if (const auto called = model.functions.find(node.op); called != model.functions.end()) {
    bodies.push_back(&called->second.body);
  }
  double count = 1;
  for (const SourceGraph* body : bodies) {
    const auto [entry, is_new] = counts.try_emplace(body, 0);
    if (is_new && depth < max_scope_depth) {
      double inside = 0;
      for (const SourceNode& inner : body->nodes) inside += nodes_in(inner, model, counts, depth + 1);
      entry->second = inside;
    }
    count += entry->second;
  }
  return count;
}

/// Rejects up front a call that would exceed `max_inlined_nodes`, which inlining would be slow to discover.
void require_bounded_expansion(const SourceModel& model) {
  std::map<const SourceGraph*, double> counts;
  for (const SourceNode& node : model.graph.nodes) {
    if (nodes_in(node, model, counts) <= max_inlined_nodes) continue;
    fail<Unsupported>("{}: inlining makes more than {} nodes", describe(node), max_inlined_nodes);
  }
}

// Fields that are newer than onnx 1.12.
constexpr uint64_t node_overload_field = 8, function_defaults_field = 11, function_overload_field = 13;

std::string domain_prefix(const std::string& domain) {
  return domain.empty() || domain == "ai.onnx" ? "" : domain + ".";
}

template <class Proto>
std::string qualified_name(const Proto& proto, const std::string& name, uint64_t overload_field) {
  const std::string prefix = domain_prefix(proto.domain());
  if (prefix.empty()) return name;
  const std::vector<std::string> overload = field_values(proto.SerializeAsString(), overload_field);
  return prefix + name + (overload.empty() || overload.back().empty() ? "" : ":" + overload.back());
}

Dim dim_from(const onnx::TensorShapeProto::Dimension& dim) {
  if (dim.has_dim_value() && dim.dim_value() >= 0) return dim.dim_value();
  // Exporters write "?", "-1" or "None" for unrelated dynamic dimensions.
  const std::string& name = dim.dim_param();
  const bool is_name = (std::isalpha(static_cast<unsigned char>(name[0])) || name[0] == '_') && name != "None";
  return is_name ? Dim::symbol(name) : Dim::unknown();
}

Port port_from(const onnx::ValueInfoProto& proto) {
  const auto& tensor = proto.type().tensor_type();
  Port port{proto.name(), proto.type().has_tensor_type(), tensor.elem_type()};
  if (tensor.has_shape()) {
    port.shape.emplace();
    for (const auto& dim : tensor.shape().dim()) port.shape->push_back(dim_from(dim));
  }
  return port;
}

/// Converts the graphs and nodes of one model or function, and takes their tensors away from the messages.
class ProtoConverter {
 public:
  template <class Proto>
  ProtoConverter(const Proto& owner, std::shared_ptr<ModelFiles> files, std::map<std::string, int64_t> opsets = {})
      : files_(std::move(files)), opsets_(std::move(opsets)) {
    // ONNX Runtime's optimizer does not always name its own domain, which has one version.
    opsets_.emplace(domain_prefix("com.microsoft"), 1);
    for (const auto& opset : owner.opset_import()) opsets_[domain_prefix(opset.domain())] = opset.version();
  }

  SourceGraph graph(onnx::GraphProto& proto) const {
    SourceGraph result{.name = proto.name()};
    for (const auto& input : proto.input()) result.inputs.push_back(port_from(input));
    for (const auto& output : proto.output()) result.outputs.push_back(port_from(output));
    for (const auto& inner : proto.value_info()) result.value_info.push_back(port_from(inner));
    for (auto& dense : *proto.mutable_initializer()) result.initializers.push_back(tensor_from(dense, files_));
    for (auto& sparse : *proto.mutable_sparse_initializer()) result.initializers.push_back(tensor_from(sparse, files_));
    result.nodes.reserve(proto.node_size());
    for (auto& each : *proto.mutable_node()) result.nodes.push_back(node(each));
    return result;
  }

  SourceFunction function(onnx::FunctionProto& proto) const {
    const ProtoConverter inner(proto, files_, opsets_);
    SourceFunction result;
    for (const std::string& bytes : field_values(proto.SerializeAsString(), function_defaults_field)) {
      onnx::AttributeProto fallback;
      require(fallback.ParseFromString(bytes), "function {} has a broken attribute", quote(proto.name()));
      result.defaults[fallback.name()] = inner.attribute(fallback);
    }
    for (const std::string& input : proto.input()) result.body.inputs.push_back({input});
    for (const std::string& output : proto.output()) result.body.outputs.push_back({output});
    for (auto& each : *proto.mutable_node()) result.body.nodes.push_back(inner.node(each));
    return result;
  }

 private:
  SourceNode node(onnx::NodeProto& proto) const {
    const auto opset = opsets_.find(domain_prefix(proto.domain()));
    SourceNode result{.name = proto.name(),
                      .op = qualified_name(proto, proto.op_type(), node_overload_field),
                      .opset = opset == opsets_.end() ? 0 : opset->second,
                      .inputs = {proto.input().begin(), proto.input().end()},
                      .outputs = {proto.output().begin(), proto.output().end()}};
    for (const std::string& output : result.outputs) {
      if (result.name.empty()) result.name = output;
    }
    for (auto& each : *proto.mutable_attribute()) {
      if (!result.attributes.try_emplace(each.name(), attribute(each)).second) {
        fail("{}: attribute {} is given twice", describe(result), quote(each.name()));
      }
    }
    return result;
  }

  SourceAttribute attribute(onnx::AttributeProto& proto) const {
    using Kind = onnx::AttributeProto;
    if (!proto.ref_attr_name().empty()) return AttributeReference{proto.ref_attr_name()};
    switch (proto.type()) {
      case Kind::INT: return proto.i();
      case Kind::FLOAT: return proto.f();
      case Kind::STRING: return proto.s();
      case Kind::INTS: return Ints(proto.ints().begin(), proto.ints().end());
      case Kind::FLOATS: return std::vector<float>(proto.floats().begin(), proto.floats().end());
      case Kind::STRINGS: return std::vector<std::string>(proto.strings().begin(), proto.strings().end());
      case Kind::TENSOR: return tensor_from(*proto.mutable_t(), files_);
      case Kind::SPARSE_TENSOR: return tensor_from(*proto.mutable_sparse_tensor(), files_);
      case Kind::GRAPH: return std::make_shared<const SourceGraph>(graph(*proto.mutable_g()));
      default: return {};
    }
  }

  std::shared_ptr<ModelFiles> files_;
  /// By `domain_prefix`.
  std::map<std::string, int64_t> opsets_;
};

}  // namespace

SourceModel parse_model_file(const ModelSource& source) {
  const auto files = std::make_shared<ModelFiles>(source);
  google::protobuf::Arena arena;
  onnx::ModelProto& proto = *google::protobuf::Arena::CreateMessage<onnx::ModelProto>(&arena);
  require(proto.ParseFromString(without_weights(files->main().bytes(), Message::Model)), "it is not an ONNX model");
  require(proto.has_graph(), "it holds no graph: it is truncated, or not an ONNX model");
  require(!proto.opset_import().empty(), "it names no opset: it is truncated, or not an ONNX model");
  const ProtoConverter converter(proto, files);
  SourceModel model{converter.graph(*proto.mutable_graph())};
  for (const auto& opset : proto.opset_import()) {
    if (domain_prefix(opset.domain()).empty()) model.opset = opset.version();
  }
  for (const auto& entry : proto.metadata_props()) model.metadata[entry.key()] = entry.value();
  for (auto& function : *proto.mutable_functions()) {
    const std::string name = qualified_name(function, function.name(), function_overload_field);
    require(model.functions.emplace(name, converter.function(function)).second, "function {} is defined twice",
            quote(name));
  }
  require_bounded_expansion(model);
  return model;
}

}  // namespace circlet::from_onnx
