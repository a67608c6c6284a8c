#include "frontend/listing.h"

#include <map>

#include "frontend/circle/file.h"
#include "schema/conventions.h"

namespace circlet {
namespace circle_reader {
namespace {

void list_subgraph(CircleFile& file, const circle::SubGraph& graph, CircleListing& listing) {
  // By tensor index, where its elements come from.
  std::map<int32_t, std::string> sources;
  for (int32_t index = 0; const circle::Tensor* tensor : file.list(graph.tensors())) {
    const std::vector<int32_t> shape = file.list(
        flatbuffers::VectorLength(tensor->shape_signature()) > 0 ? tensor->shape_signature() : tensor->shape());
    const bool is_constant = !tensor->is_variable() && !file.buffer(tensor->buffer()).empty();
    listing.tensors.push_back({file.text(tensor->name()), circle::EnumNameTensorType(tensor->type()),
                               Ints(shape.begin(), shape.end()), is_constant});
    sources[index++] = is_constant ? "CONST" : "?";
  }
  for (const circle::Operator* op : file.list(graph.operators())) {
    const circle::OperatorCode& code = item_at(file.root().operator_codes(), op->opcode_index(), "operator code");
    const circle::BuiltinOperator builtin = schema::builtin_of(code, file.is_tflite());
    CircleListing::Operator listed{circle::EnumNameBuiltinOperator(builtin), code.version()};
    if (builtin == circle::BuiltinOperator::CUSTOM) listed.name += fmt::format("({})", file.text(code.custom_code()));
    if (builtin == circle::BuiltinOperator::CONV_2D || builtin == circle::BuiltinOperator::DEPTHWISE_CONV_2D) {
      const std::vector<int32_t> inputs = file.list(op->inputs());
      require(inputs.size() > 1 && sources.contains(inputs[1]), "a {} has no weights", listed.name);
      listed.weights_source = sources[inputs[1]];
    }
    for (const int32_t output : file.list(op->outputs())) sources[output] = listed.name;
    listing.operators.push_back(std::move(listed));
  }
}

}  // namespace
}  // namespace circle_reader

CircleListing list_circle(const ModelSource& source) {
  return in_context(source.name, [&] {
    circle_reader::CircleFile file(source.open());
    CircleListing listing;
    for (const circle::SubGraph* graph : file.list(file.root().subgraphs()))
      circle_reader::list_subgraph(file, *graph, listing);
    return listing;
  });
}

}  // namespace circlet
