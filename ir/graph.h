#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/ops/op.h"
#include "ir/types/constant.h"
#include "support/stable_list.h"

namespace circlet {

struct Node;

struct Use {
  const Node* node;
  size_t operand;
};

/// What a Circle file says of a tensor or an operator beyond what the IR models. It goes back out unchanged.
struct Passthrough {
  /// Why the IR cannot compute on a tensor.
  enum class Form : uint8_t { Modeled, Encoded, Variable, Unranked, SpeciallyQuantized };

  /// A FlatBuffer that only the Circle reader and writer look into.
  std::string table = {};

  /// For an operator: its name in Circle, or its custom code.
  std::string name = {};
  bool is_custom = false;

  /// For a tensor.
  Form form = Form::Modeled;
  /// For a sparse constant, all its elements.
  std::optional<Constant> dense = {};
};

/// A graph input, a constant, or a result of a node.
struct Value {
  /// Dense within its graph, for side tables.
  size_t id = 0;
  std::string name = {};
  Type type = {};
  std::optional<Constant> constant = {};
  /// The elements of a small integer tensor that is computed from shapes alone.
  std::optional<Shape> symbolic = {};
  std::shared_ptr<const Passthrough> passthrough = {};
  const Node* producer = nullptr;
  std::vector<Use> uses = {};
  /// How many of the graph's outputs it is.
  int output_count = 0;

  Passthrough::Form form() const { return passthrough ? passthrough->form : Passthrough::Form::Modeled; }
  /// Whether its type says all about its elements.
  bool is_modeled() const { return form() == Passthrough::Form::Modeled; }
  bool is_used() const { return !uses.empty() || output_count > 0; }
  bool has_one_use() const { return uses.size() == 1 && output_count == 0; }
};

/// The names of the source model's nodes that a node came from.
using Origins = std::vector<std::string>;

struct Node {
  Op op = Op::Opaque;
  /// An optional operand that is left out is null, or past the end.
  std::vector<const Value*> inputs = {};
  Attributes attributes = {};
  Origins origins = {};
  std::shared_ptr<const Passthrough> passthrough = {};

  // Set by the graph.
  size_t id = 0;
  std::vector<const Value*> outputs = {};
  bool erased = false;

  const Value* input(size_t index) const { return index < inputs.size() ? inputs[index] : nullptr; }
  const Value* output() const { return outputs.at(0); }
  OpView view() const { return {op, inputs, attributes}; }
  bool is_quantized() const;
  /// Whether it is a CUSTOM operator that has no row in ops.def.
  bool is_opaque_custom() const { return op == Op::Opaque && passthrough && passthrough->is_custom; }
  /// Whether its results are all that it does. Only such a node may be merged, moved or erased.
  bool is_pure() const { return op != Op::Opaque && op != Op::If && op != Op::While && !has(op, Trait::Random); }
};

/// Whether a node computes just its operator's formula: it has no fused activation and does not requantize.
bool is_unfused(const Node& node);
/// "ADD", or for an opaque node its name in the file.
std::string op_name(const Node& node);
/// `node "name" (ADD)`, as errors name it.
std::string describe(const Node& node);
/// `node "name" (ADD) and 3 more`. There must be one.
std::string describe(std::span<const Node* const> nodes);

/// An output keeps its name whichever value comes to compute it.
struct Output {
  std::string name;
  const Value* value;
};

/// Keeps the work of all folds in a graph in proportion to the constants that it was given.
struct FoldBudget {
  double given_bytes = 0;
  double work = 0;
};

/// The names that are taken, each with how often it was asked for again.
using TakenNames = std::unordered_map<std::string, int64_t>;

/// Owns its nodes and values, hands them out as const, and is the only place where they change.
/// Every edit takes constant time for each use that it touches, and nothing recurses over depth.
class Graph {
 public:
  Graph() = default;
  Graph(Graph&&) = default;
  Graph& operator=(Graph&&) = default;
  Graph clone() const { return clone(nodes()); }
  /// A copy whose nodes were created in the given order.
  Graph clone(const std::vector<const Node*>& order) const;

  std::string name;
  FoldBudget fold_budget;

  const std::vector<const Value*>& inputs() const { return inputs_; }
  const std::vector<Output>& outputs() const { return outputs_; }
  /// The live nodes, each after those that it reads from and otherwise in the order of their creation.
  std::vector<const Node*> nodes() const;
  /// Spares `nodes` its sorting until the graph changes.
  void remember_order() { order_ = nodes(); }
  /// The live nodes in the order in which the outputs need them, which depends on the structure alone.
  std::vector<const Node*> nodes_by_need() const;
  size_t live_node_count() const { return std::ranges::count(is_live_, true); }
  /// One past the largest id so far.
  size_t node_count() const { return nodes_.size(); }
  size_t value_count() const { return values_.size(); }
  const Node& node(size_t id) const { return nodes_[id]; }

  /// Adds a value without a producer: a constant, or a future input. Only its description is read.
  const Value* add_value(Value value);
  const Value* add_input(std::string name, Type type);
  const Value* add_constant(std::string name, Constant constant);
  const Node* add_node(Node node, std::vector<Value> outputs);
  void add_output(std::string name, const Value* value);

  void set_inputs(std::vector<const Value*> inputs) { inputs_ = std::move(inputs); }
  void set_outputs(std::vector<Output> outputs);
  void set_input(const Node* node, size_t operand, const Value* value);
  void set_origins(const Node* node, Origins origins);
  void rename(const Value* value, std::string name);
  /// Gives a number to each result whose name is in `taken`, now and whenever one is added. Since a rewrite hands the
  /// name of a result on to its replacement, a table by names then stays true.
  void keep_names_unique(std::shared_ptr<TakenNames> taken);
  /// Makes the users of `old`, and the outputs that it is, read `replacement`.
  void replace(const Value* old, const Value* replacement);

  /// Its results must be unused.
  void erase(const Node* node);
  /// Erases `node` if it is pure and unused, then likewise what it read. Returns the nodes erased.
  std::vector<const Node*> erase_if_unused(const Node* node);
  /// Returns whether there was anything to erase.
  bool eliminate_dead_code();
  /// Frees the elements of a constant that nothing reads. It must not be read again.
  void release_if_unused(const Value* value);
  /// The same for each value from that id on.
  void release_unused_constants(size_t first_value = 0);

  struct Checkpoint {
    size_t node_count, value_count;
    FoldBudget fold_budget;
  };
  Checkpoint checkpoint() const { return {node_count(), value_count(), fold_budget}; }
  /// Removes all that was added since. Nothing older may have come to use it.
  void roll_back(const Checkpoint& checkpoint);

 private:
  /// Each of `starts`, preceded by what it reads.
  std::vector<const Node*> ordered_from(const std::vector<size_t>& starts) const;
  std::vector<size_t> live_ids() const;
  std::vector<const Node*> nodes_of(const std::vector<size_t>& ids) const;
  void take_name(const Value* value);
  void link(const Node* node, size_t operand);
  void unlink(const Node* node, size_t operand);

  StableList<Value> values_;
  StableList<Node> nodes_;
  /// By node. A walk that asks here does not fetch the erased nodes, which soon outnumber the others.
  std::vector<bool> is_live_;
  /// Whether each node was created after those that it reads from, so that nothing needs sorting.
  bool is_sorted_ = true;
  /// What `nodes` gives, from `remember_order` until the next edit.
  std::vector<const Node*> order_;
  /// Where each operand stands in its value's `uses`. Those of a node begin at its entry in `first_slots_`.
  std::vector<size_t> use_slots_, first_slots_ = {0};
  std::vector<const Value*> inputs_;
  std::vector<Output> outputs_;
  std::shared_ptr<TakenNames> taken_names_;
};

}  // namespace circlet
