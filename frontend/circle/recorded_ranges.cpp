#include "frontend/circle/file.h"
#include "frontend/read.h"

namespace circlet {

std::map<std::string, Interval> recorded_ranges(const Graph& graph) {
  std::vector<const Value*> values = graph.inputs();
  for (const Node* node : graph.nodes()) values = concatenated(std::move(values), node->outputs);
  std::map<std::string, Interval> ranges;
  for (const Value* value : values) {
    if (value->type.dtype != DType::F32 || !value->passthrough || value->passthrough->table.empty()) continue;
    const auto* parameters = flatbuffers::GetRoot<circle::Tensor>(value->passthrough->table.data())->quantization();
    if (parameters && flatbuffers::VectorLength(parameters->min()) == 1 &&
        flatbuffers::VectorLength(parameters->max()) == 1)
      ranges[value->name] = {parameters->min()->Get(0), parameters->max()->Get(0)};
  }
  return ranges;
}

}  // namespace circlet
