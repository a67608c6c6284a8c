#include "ir/graph.h"

#include <ranges>

#include "ir/analysis/constants.h"
#include "ir/build/builder.h"
#include "support/topological_order.h"

namespace circlet {

bool Node::is_quantized() const {
  const auto quantized = [](const Value* value) { return value && value->type.quantization; };
  return std::ranges::any_of(inputs, quantized) || std::ranges::any_of(outputs, quantized);
}

bool is_unfused(const Node& node) {
  if (node.attributes[attr::activation] != Activation::None) return false;
  if (!node.is_quantized()) return true;
  const auto has_its_scale = [&](const Value* input) {
    return !input || !input->type.quantization || same_quantization(input->type, node.output()->type);
  };
  return has(node.op, Trait::MovesData) && std::ranges::all_of(node.inputs, has_its_scale);
}

std::string op_name(const Node& node) {
  return node.op == Op::Opaque && node.passthrough ? node.passthrough->name : to_string(node.op);
}

std::string describe(const Node& node) {
  std::string name = node.outputs.empty() ? "" : node.output()->name;
  if (!node.origins.empty()) name = node.origins.back();
  const std::string op = quote(op_name(node));
  return fmt::format("node {} ({})", quote(name), op.substr(1, op.size() - 2));
}

std::string describe(std::span<const Node* const> nodes) {
  return describe(*nodes[0]) + (nodes.size() == 1 ? "" : fmt::format(" and {} more", nodes.size() - 1));
}

Graph Graph::clone(const std::vector<const Node*>& order) const {
  Graph copy;
  copy.name = name;
  std::vector<const Value*> copies(values_.size());
  const auto copy_of = [&](const Value* value) {
    if (value && !copies[value->id]) copies[value->id] = copy.add_value(*value);
    return value ? copies[value->id] : nullptr;
  };
  for (const Value* input : inputs_) copy.inputs_.push_back(copy_of(input));
  for (const Node* original : order) {
    Node node = *original;
    std::ranges::transform(node.inputs, node.inputs.begin(), copy_of);
    std::vector<Value> results;
    for (const Value* result : original->outputs) results.push_back(*result);
    const Node* added = copy.add_node(std::move(node), std::move(results));
    for (size_t i = 0; i < added->outputs.size(); ++i) copies[original->outputs[i]->id] = added->outputs[i];
  }
  for (const Output& output : outputs_) copy.add_output(output.name, copy_of(output.value));
  copy.fold_budget = fold_budget;
  copy.taken_names_ = taken_names_;
  return copy;
}

std::vector<size_t> Graph::live_ids() const {
  std::vector<size_t> ids;
  for (size_t id = 0; id < is_live_.size(); ++id) {
    if (is_live_[id]) ids.push_back(id);
  }
  return ids;
}

std::vector<const Node*> Graph::nodes_of(const std::vector<size_t>& ids) const {
  std::vector<const Node*> found(ids.size());
  std::ranges::transform(ids, found.begin(), [&](size_t id) { return &nodes_[id]; });
  return found;
}

std::vector<const Node*> Graph::nodes() const {
  if (!order_.empty()) return order_;
  return is_sorted_ ? nodes_of(live_ids()) : ordered_from(live_ids());
}

std::vector<const Node*> Graph::nodes_by_need() const {
  const std::vector<size_t> live = live_ids();
  std::vector<size_t> starts;
  // Their effects keep their order.
  std::ranges::copy_if(live, std::back_inserter(starts), [&](size_t id) { return !nodes_[id].is_pure(); });
  for (const Output& output : outputs_) {
    if (const Node* last = output.value->producer; last && !last->erased) starts.push_back(last->id);
  }
  return ordered_from(concatenated(std::move(starts), live));
}

std::vector<const Node*> Graph::ordered_from(const std::vector<size_t>& starts) const {
  const auto for_each_source = [&](size_t id, auto visit) {
    for (const Value* input : std::views::reverse(nodes_[id].inputs)) {
      if (input && input->producer) visit(input->producer->id);
    }
  };
  return nodes_of(topological_order(nodes_.size(), starts, for_each_source,
                                    [&](size_t id) { fail("{} depends on its own result", describe(nodes_[id])); }));
}

const Value* Graph::add_value(Value value) {
  // A few bytes can ask a lowering for thousands of nodes, and a function can ask for that again and again.
  constexpr size_t max_values = 1 << 21;
  require(values_.size() < max_values, "the graph grows past the limit of {} tensors", max_values);
  check_limits(value.type.shape);
  if (value.constant) fold_budget.given_bytes += static_cast<double>(value.constant->byte_size());
  value.id = values_.size();
  value.producer = nullptr;
  value.uses.clear();
  value.output_count = 0;
  return &values_.push_back(std::move(value));
}

const Value* Graph::add_input(std::string name, Type type) {
  return inputs_.emplace_back(add_value({.name = std::move(name), .type = std::move(type)}));
}

const Value* Graph::add_constant(std::string name, Constant constant) {
  return add_value({.name = std::move(name), .type = {constant.dtype(), constant.extents()}, .constant = constant});
}

const Node* Graph::add_node(Node node, std::vector<Value> outputs) {
  check_arity(node.view());
  if (outputs.size() == 1) outputs[0].symbolic = symbolic_result(node.view(), outputs[0].type);
  node.id = nodes_.size();
  node.outputs.clear();
  for (Value& output : outputs) node.outputs.push_back(add_value(std::move(output)));
  const Node* added = &nodes_.push_back(std::move(node));
  for (const Value* output : added->outputs) {
    values_[output->id].producer = added;
    if (taken_names_) take_name(output);
  }
  is_live_.push_back(true);
  order_.clear();
  use_slots_.resize(first_slots_.emplace_back(use_slots_.size() + added->inputs.size()));
  for (size_t operand = 0; operand < added->inputs.size(); ++operand) link(added, operand);
  return added;
}

void Graph::add_output(std::string name, const Value* value) {
  ++values_[value->id].output_count;
  outputs_.push_back({std::move(name), value});
}

void Graph::set_outputs(std::vector<Output> outputs) {
  for (const Output& output : std::exchange(outputs_, {})) --values_[output.value->id].output_count;
  for (Output& output : outputs) add_output(std::move(output.name), output.value);
}

void Graph::set_input(const Node* node, size_t operand, const Value* value) {
  unlink(node, operand);
  nodes_[node->id].inputs[operand] = value;
  order_.clear();
  if (value && value->producer && value->producer->id >= node->id) is_sorted_ = false;
  link(node, operand);
}

void Graph::set_origins(const Node* node, Origins origins) { nodes_[node->id].origins = std::move(origins); }

void Graph::rename(const Value* value, std::string name) { values_[value->id].name = std::move(name); }

void Graph::keep_names_unique(std::shared_ptr<TakenNames> taken) {
  taken_names_ = std::move(taken);
  for (const Node* node : nodes()) {
    for (const Value* result : node->outputs) take_name(result);
  }
}

void Graph::take_name(const Value* value) {
  const std::string wanted = value->name;
  // As the writer numbers namesakes, so that a saved config has the names of the float file.
  while (!taken_names_->try_emplace(value->name).second)
    rename(value, fmt::format("{}{}{}", wanted, is_derived_name(wanted) ? '_' : '#', ++taken_names_->at(wanted)));
}

void Graph::replace(const Value* old, const Value* replacement) {
  if (old == replacement) return;
  while (!old->uses.empty()) set_input(old->uses.back().node, old->uses.back().operand, replacement);
  if (old->output_count == 0) return;
  for (Output& output : outputs_) {
    if (output.value == old) output.value = replacement;
  }
  values_[replacement->id].output_count += std::exchange(values_[old->id].output_count, 0);
}

void Graph::erase(const Node* node) {
  if (node->erased) return;
  for (size_t operand = 0; operand < node->inputs.size(); ++operand) unlink(node, operand);
  nodes_[node->id].erased = true;
  is_live_[node->id] = false;
  order_.clear();
}

std::vector<const Node*> Graph::erase_if_unused(const Node* node) {
  std::vector<const Node*> erased;
  std::vector<const Node*> candidates{node};
  while (!candidates.empty()) {
    const Node* next = candidates.back();
    candidates.pop_back();
    if (!next || next->erased || !next->is_pure() || std::ranges::any_of(next->outputs, &Value::is_used)) continue;
    erase(next);
    erased.push_back(next);
    for (const Value* input : next->inputs) candidates.push_back(input ? input->producer : nullptr);
  }
  return erased;
}

bool Graph::eliminate_dead_code() {
  bool changed = false;
  for (const Node* node : nodes_of(live_ids())) {
    if (std::ranges::none_of(node->outputs, &Value::is_used)) changed |= !erase_if_unused(node).empty();
  }
  return changed;
}

void Graph::release_if_unused(const Value* value) {
  if (value && !value->is_used()) values_[value->id].constant.reset();
}

void Graph::release_unused_constants(size_t first_value) {
  for (size_t id = first_value; id < values_.size(); ++id) release_if_unused(&values_[id]);
}

void Graph::roll_back(const Checkpoint& checkpoint) {
  for (; nodes_.size() > checkpoint.node_count; nodes_.pop_back()) erase(&nodes_.back());
  is_live_.resize(checkpoint.node_count);
  first_slots_.resize(checkpoint.node_count + 1);
  use_slots_.resize(first_slots_.back());
  while (values_.size() > checkpoint.value_count) values_.pop_back();
  fold_budget = checkpoint.fold_budget;
}

void Graph::link(const Node* node, size_t operand) {
  const Value* value = node->inputs[operand];
  if (!value) return;
  use_slots_[first_slots_[node->id] + operand] = value->uses.size();
  values_[value->id].uses.push_back({node, operand});
}

void Graph::unlink(const Node* node, size_t operand) {
  const Value* value = node->inputs[operand];
  if (!value) return;
  std::vector<Use>& uses = values_[value->id].uses;
  const size_t slot = use_slots_[first_slots_[node->id] + operand];
  const Use moved = uses[slot] = uses.back();
  use_slots_[first_slots_[moved.node->id] + moved.operand] = slot;
  uses.pop_back();
}

}  // namespace circlet
