#include <algorithm>
#include <limits>
#include <unordered_map>

#include "passes/simplify/simplify.h"

namespace circlet {
namespace {

/// Larger constants are weights: reading them all to find a duplicate would cost more than it saves.
constexpr int64_t max_compared_bytes = 64 << 10;

size_t mixed(size_t hash, size_t more) { return hash * 1'000'003 + more; }

/// Of a number, or of the numbers in an array.
template <class T>
size_t hash_of(const T& item) {
  if constexpr (std::is_arithmetic_v<T>) {
    return std::hash<T>()(item);
  } else {
    return std::hash<std::string_view>()({reinterpret_cast<const char*>(item.data()), std::span(item).size_bytes()});
  }
}

/// Returns the first item seen that equals a given one, found by hash and then by comparing.
template <class Item>
class HashConsTable {
 public:
  /// It takes up to `capacity` items. At least half of the slots then stay empty.
  explicit HashConsTable(size_t capacity) : slots_(2 * capacity + 1) {}

  template <class Same>
  const Item* find(size_t hash, const Item* item, const Same& same) {
    // The hashes of neighbouring nodes are consecutive, and would form long runs.
    for (size_t i = hash * 0x9e3779b97f4a7c15 % slots_.size();; i = (i + 1) % slots_.size()) {
      auto& [its_hash, other] = slots_[i];
      if (!other) slots_[i] = {hash, item};
      if (other == item || (its_hash == hash && same(*item, *other))) return other;
    }
  }

 private:
  std::vector<std::pair<size_t, const Item*>> slots_;
};

size_t constant_hash(const Constant& constant, int64_t max_bytes) {
  if (constant.byte_size() > max_bytes) return std::hash<std::string>()(constant.identity());
  const Tensor tensor = constant.load();
  return mixed(hash_of(tensor.bytes()), hash_of(tensor.extents()));
}

bool same_constant(const Value& a, const Value& b, int64_t max_bytes) {
  if (a.type != b.type) return false;
  return a.constant->identity() == b.constant->identity() ||
         (a.constant->byte_size() <= max_bytes && identical(a.constant->load(), b.constant->load()));
}

/// With the operands of a commutative operator in a fixed order.
std::vector<const Value*> operands_of(const Node& node) {
  std::vector<const Value*> operands = node.inputs;
  while (!operands.empty() && !operands.back()) operands.pop_back();
  if (has(node.op, Trait::Commutative)) std::ranges::sort(operands);
  return operands;
}

size_t node_hash(const Node& node) {
  auto hash = static_cast<size_t>(node.op);
  for (const Value* input : operands_of(node)) hash = mixed(hash, input ? input->id : 0);
  for (const Attribute& attribute : node.attributes) {
    hash = mixed(
        hash, std::visit([](const auto& value) { return hash_of(value); }, attribute.value.value_or(AttributeValue())));
  }
  return hash;
}

bool same_node(const Node& a, const Node& b) {
  const auto same_result = [](const Value* x, const Value* y) {
    return x->type.dtype == y->type.dtype && same_quantization(x->type, y->type);
  };
  return a.op == b.op && operands_of(a) == operands_of(b) && a.attributes == b.attributes &&
         std::ranges::equal(a.outputs, b.outputs, same_result);
}

/// Compares the elements of constants of up to `max_bytes` bytes.
bool merge_equal_constants(Graph& graph, int64_t max_bytes) {
  bool changed = false;
  HashConsTable<Value> constants(graph.value_count());
  const auto same = [&](const Value& a, const Value& b) { return same_constant(a, b, max_bytes); };
  std::vector<bool> seen(graph.value_count());
  for (const Node* node : graph.nodes()) {
    for (const Value* input : node->inputs) {
      if (!input || !input->constant || input->passthrough || seen[input->id]) continue;
      seen[input->id] = true;
      const Value* first = constants.find(constant_hash(*input->constant, max_bytes), input, same);
      changed |= first != input;
      graph.replace(input, first);
    }
  }
  return changed;
}

/// Dimensions that are known to be equal are computed once, whichever tensors they were read from.
bool merge_equal_dims(Graph& graph) {
  bool changed = false;
  std::unordered_map<std::string, const Value*> firsts;
  for (const Node* node : graph.nodes()) {
    if (node->outputs.size() != 1 || !node->output()->symbolic || !node->output()->is_used()) continue;
    const Value* dims = node->output();
    const Value* first = firsts.emplace(fmt::format("{}{}", dims->type, *dims->symbolic), dims).first->second;
    if (first == dims || first->symbolic != dims->symbolic) continue;
    graph.replace(dims, first);
    changed = true;
  }
  return changed;
}

}  // namespace

bool deduplicate_constants(Graph& graph, PassContext& /*context*/) {
  return merge_equal_constants(graph, std::numeric_limits<int64_t>::max());
}

bool cse(Graph& graph, PassContext& /*context*/) {
  bool changed = merge_equal_dims(graph);
  changed |= graph.eliminate_dead_code();
  changed |= merge_equal_constants(graph, max_compared_bytes);
  HashConsTable<Node> nodes(graph.live_node_count());
  for (const Node* node : graph.nodes()) {
    const Node* first = node->is_pure() ? nodes.find(node_hash(*node), node, same_node) : node;
    if (first == node) continue;
    for (size_t i = 0; i < node->outputs.size(); ++i) graph.replace(node->outputs[i], first->outputs[i]);
    graph.erase(node);
    changed = true;
  }
  return changed;
}

}  // namespace circlet
