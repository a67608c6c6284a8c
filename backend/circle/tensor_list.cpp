#include "backend/circle/tensor_list.h"

#include <algorithm>
#include <unordered_map>

#include "ir/build/builder.h"

namespace circlet::circle_writer {

TensorList::TensorList(const Graph& graph, const std::vector<const Node*>& nodes) : indices_(graph.value_count(), -1) {
  for (const Value* input : graph.inputs()) add(input);
  for (const Node* node : nodes) {
    for (const Value* operand : node->inputs) add(operand);
    for (const Value* result : node->outputs) add(result);
  }
  for (const Output& output : graph.outputs()) add(output.value);
  choose_names(graph);
}

std::vector<int32_t> TensorList::indices(std::span<const Value* const> values) const {
  std::vector<int32_t> result(values.size());
  std::ranges::transform(values, result.begin(), [&](const Value* value) { return index(value); });
  return result;
}

void TensorList::add(const Value* value) {
  if (!value || index(value) >= 0) return;
  indices_[value->id] = static_cast<int32_t>(values_.size());
  values_.push_back(value);
}

void TensorList::choose_names(const Graph& graph) {
  names_.resize(values_.size());
  // Each name in use, with the last suffix that was tried on it.
  std::unordered_map<std::string, int64_t> taken;
  const auto give = [&](const Value* value, const std::string& wanted) {
    if (!name(value).empty()) return;
    names_[index(value)] = wanted;
    taken.try_emplace(wanted);
  };
  for (const Value* input : graph.inputs()) give(input, input->name);
  for (const Output& output : graph.outputs()) give(output.value, output.name);
  for (const Value* value : values_) {
    if (!taken.contains(value->name)) give(value, value->name);
  }
  for (const Value* value : values_) {
    const std::string stem = value->name.empty() ? "tensor" : value->name;
    // "add_1" may be another tensor of the source, and "add#1" is plainly made from "add".
    const char mark = is_derived_name(value->name) ? '_' : '#';
    while (name(value).empty()) {
      const std::string suffixed = fmt::format("{}{}{}", stem, mark, ++taken[stem]);
      if (!taken.contains(suffixed)) give(value, suffixed);
    }
  }
}

}  // namespace circlet::circle_writer
