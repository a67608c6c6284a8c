#include "frontend/onnx/proto/source.h"

#include <algorithm>
#include <array>

namespace circlet::from_onnx {
namespace {

struct ElementType {
  std::string_view name;
  std::optional<DType> dtype = {};
};

/// In the order of TensorProto.DataType.
constexpr auto element_types = std::to_array<ElementType>({
    {"undefined"},
    {"float", DType::F32},
    {"uint8", DType::U8},
    {"int8", DType::I8},
    {"uint16", DType::U16},
    {"int16", DType::I16},
    {"int32", DType::I32},
    {"int64", DType::I64},
    {"string"},
    {"bool", DType::Bool},
    {"float16", DType::F16},
    {"double", DType::F64},
    {"uint32", DType::U32},
    {"uint64", DType::U64},
    {"complex64"},
    {"complex128"},
    {"bfloat16", DType::BF16},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4", DType::U4},
    {"int4", DType::I4},
    {"float4e2m1"},
    {"float8e8m0"},
    {"uint2"},
    {"int2"},
    {"float6e2m3"},
    {"float6e3m2"},
});

}  // namespace

DType dtype_numbered(int64_t element_type, bool is_stored) {
  require<Unsupported>(0 <= element_type && element_type < std::ssize(element_types),
                       "element type {} is not supported", element_type);
  const auto& [name, dtype] = element_types[element_type];
  require<Unsupported>(dtype && (is_stored || !is_packed(*dtype)), "element type {} is not supported", name);
  return *dtype;
}

int64_t number_of(DType dtype) {
  return std::ranges::find(element_types, dtype, &ElementType::dtype) - element_types.begin();
}

std::vector<const SourceGraph*> SourceNode::subgraphs() const {
  std::vector<const SourceGraph*> graphs;
  for (const auto& [key, attribute] : attributes) {
    if (const auto* graph = std::get_if<Subgraph>(&attribute)) graphs.push_back(graph->get());
  }
  return graphs;
}

std::string describe(const SourceNode& node) {
  const std::string op = quote(node.op);
  return fmt::format("node {} ({})", quote(node.name), op.substr(1, op.size() - 2));
}

}  // namespace circlet::from_onnx
