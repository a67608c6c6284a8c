#include "compare/matching/matched_tensors.h"

#include <map>
#include <unordered_set>

namespace circlet {
namespace {

/// How many bytes of A's tensors wait for B's at a time. A model with more runs again for the next lot.
constexpr int64_t max_waiting_bytes = 256 << 20;
/// Enough for shapes, and for a scale that is computed.
constexpr int64_t max_small_elements = 4096;

Tensor owned_copy(const Tensor& tensor) { return Tensor::copy_of(tensor.dtype(), tensor.extents(), tensor.bytes()); }

/// A derived name may move to any cheap operator, but a layer keeps its own. So a convolution is still matched
/// when the TRANSPOSE that bore the source's name is gone.
std::string telling_name(const Value& value) {
  const Op op = value.producer->op;
  const bool is_cheap = has(op, Trait::Elementwise) || has(op, Trait::MovesData) || has(op, Trait::Reduces);
  if (!is_derived_name(value.name)) return value.name;
  return is_cheap || value.name.empty() ? "" : value.name + to_string(op);
}

std::string last_origin(const Value& value) {
  const Node& node = *value.producer;
  return node.origins.empty() || node.outputs.size() > 1 ? "" : node.origins.back();
}

}  // namespace

MatchedTensors::MatchedTensors(ModelPair& models, std::vector<Tensor> inputs, Mode mode, const Tolerance& tolerance)
    : models_(models), inputs_(std::move(inputs)), mode_(mode) {
  pair_ports();
  pair_by(telling_name);
  pair_by(last_origin);
  find_mappings(tolerance);
}

const TensorMatch* MatchedTensors::of(const Value* value) const {
  const auto entry = by_value_.find(value);
  return entry == by_value_.end() ? nullptr : entry->second;
}

Tensor MatchedTensors::small_tensor(const Value* value) const {
  const auto entry = small_.find(value);
  return entry == small_.end() ? Tensor() : entry->second;
}

std::vector<Tensor> MatchedTensors::tensors_of(const std::vector<const TensorMatch*>& matches) const {
  std::unordered_map<const Value*, size_t> positions;
  for (size_t i = 0; i < matches.size(); ++i) positions[matches[i]->a] = i;
  std::vector<Tensor> tensors(matches.size());
  trace(Side::Reference, [&](const Value* value, const Tensor& tensor) {
    if (positions.contains(value)) tensors[positions[value]] = owned_copy(tensor.converted(value->type.dtype));
  });
  return tensors;
}

void MatchedTensors::pair_ports() {
  const std::vector<const Value*> our_inputs = models_.inputs(Side::Reference),
                                  their_inputs = models_.inputs(Side::Candidate);
  const std::vector<Output> ours = models_.outputs(Side::Reference), theirs = models_.outputs(Side::Candidate);
  for (size_t i = 0; i < our_inputs.size(); ++i) pair(our_inputs[i], their_inputs[i]);
  for (size_t i = 0; i < ours.size(); ++i) pair(ours[i].value, theirs[i].value);
}

/// Of several values with one key, the last is the result and the others lead to it.
void MatchedTensors::pair_by(const std::function<std::string(const Value&)>& key) {
  const auto by_key = [&](const Model& model) {
    std::map<std::string, const Value*> values;
    for (const Node* node : model.main().nodes()) {
      for (const Value* value : node->outputs) values[key(*value)] = value;
    }
    values.erase("");
    return values;
  };
  const auto theirs = by_key(model(Side::Candidate));
  for (const auto& [name, ours] : by_key(model(Side::Reference))) {
    if (const auto other = theirs.find(name); other != theirs.end()) pair(ours, other->second);
  }
}

void MatchedTensors::pair(const Value* a, const Value* b) {
  if (of(a) || of(b) || a->constant || b->constant) return;
  if (a->type.dtype != b->type.dtype || !same_quantization(a->type, b->type)) return;
  by_value_[a] = by_value_[b] = &matches_.emplace_back(TensorMatch{a, b});
}

void MatchedTensors::find_mappings(const Tolerance& tolerance) {
  std::unordered_set<const TensorMatch*> taken;
  const auto keep_if_small = [&](const Value* value, const Tensor& tensor) {
    if (tensor.size() <= max_small_elements) small_[value] = owned_copy(tensor.converted(value->type.dtype));
  };
  for (bool is_full = true; is_full;) {
    std::unordered_map<const TensorMatch*, Tensor> waiting;
    int64_t bytes = 0;
    trace(Side::Reference, [&](const Value* value, const Tensor& tensor) {
      keep_if_small(value, tensor);
      if (!of(value) || bytes >= max_waiting_bytes || !taken.insert(of(value)).second) return;
      bytes += std::ssize(tensor.bytes());
      waiting[of(value)] = owned_copy(tensor);
    });
    is_full = bytes >= max_waiting_bytes;
    trace(Side::Candidate, [&](const Value* value, const Tensor& tensor) {
      keep_if_small(value, tensor);
      const auto ours = waiting.extract(of(value));
      if (!ours) return;
      TensorMatch& match = *by_value_[value];
      if (ours.mapped().size() != tensor.size()) {
        by_value_.erase(match.a);
        by_value_.erase(match.b);
      } else if (!match.a->producer && !match.b->producer) {
        match.mapping = {MatchKind::Equal, ours.mapped().extents(), tensor.extents()};
      } else {
        match.mapping = find_layout_mapping(ours.mapped(), tensor, tolerance);
      }
    });
  }
}

void MatchedTensors::trace(Side side, const Visitor& visit) const {
  const std::vector<const Value*> ports = models_.inputs(side);
  for (size_t i = 0; i < ports.size(); ++i) visit(ports[i], inputs_[i]);
  models_.run(side, mode_, inputs_, [&](const Node& node, const std::vector<Tensor>& results) {
    for (size_t i = 0; i < results.size(); ++i) visit(node.outputs[i], results[i]);
  });
}

}  // namespace circlet
