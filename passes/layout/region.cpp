#include "passes/layout/region.h"

#include <algorithm>
#include <map>

#include "interpreter/evaluate.h"
#include "ir/contents.h"
#include "ir/formulas.h"
#include "passes/engine/pattern.h"
#include "passes/layout/min_cut.h"
#include "passes/layout/orders.h"

namespace circlet {
namespace {

bool is_transpose(const Node& node) { return node.op == Op::Transpose && is_plain(node); }

/// The order of an operand's own axes, from the order at the rank of the broadcast.
Ints own_order(const Ints& order, const Value* operand) {
  const int64_t rank = operand->type.shape.rank();
  return order.empty() ? iota(0, rank) : order_without(order, iota(0, std::ssize(order) - rank));
}

}  // namespace

/// Existing TRANSPOSEs are dissolved: each tensor is supplied in one layout by its producer, is demanded in some
/// by its readers, and costs its bytes once for each layout that is demanded and not supplied.
class Region::Costs {
 public:
  explicit Costs(const Region& region) : region_(region), cut_(region.members_.size()) {}

  void add_tensor(const Value* value) {
    const Value* source = as_transposition(value).source;
    if (source->constant || !added_.insert(source).second) return;
    const Shape& shape = source->type.shape;
    const std::optional<size_t> producer = item_of(source->producer);
    const Ints as_it_is = effective_order(iota(0, shape.rank()), shape);
    const Ints moved = producer ? effective_order(move_of(*producer).result, shape) : as_it_is;
    const int64_t bytes = nominal_bytes(source->type);

    for (auto& [layout, demand] : demands_on(source, as_it_is, moved)) {
      if (layout == as_it_is && layout == moved) continue;
      if (layout != as_it_is && (demand.always || !demand.if_staying.empty())) current_ += bytes;
      if (demand.always) demand = {{MinCut::always_stays}, {MinCut::always_moves}, true};
      // Whoever needs the layout pays if the producer fails to supply it. A cut can say so only for a reader that
      // chooses unlike the producer; any other is charged regardless.
      const std::vector<size_t> unless_stays{layout == as_it_is ? *producer : MinCut::always_moves};
      const std::vector<size_t> unless_moves{layout == moved ? *producer : MinCut::always_stays};
      const bool by_stayers = !demand.always || layout != moved, by_movers = !demand.always || layout == moved;
      if (by_stayers) cut_.add_cost(demand.if_staying, unless_stays, bytes);
      if (by_movers) cut_.add_cost(unless_moves, demand.if_moving, bytes);
      const bool stays_pay = !demand.if_staying.empty(), moves_pay = !demand.if_moving.empty();
      const bool is_bound = (stays_pay && (moves_pay || layout == moved)) || (moves_pay && layout == as_it_is);
      if (is_bound && !demand.always) is_exact_ = false;
    }
  }

  Choice solve() {
    Choice choice{{}, current_ - cut_.solve(), is_exact_};
    for (size_t i = 0; i < region_.members_.size(); ++i) choice.moves.push_back(cut_.moves(MinCut::first_item + i));
    return choice;
  }

 private:
  /// The readers that need one layout.
  struct Demand {
    std::vector<size_t> if_staying, if_moving;
    bool always = false;
  };

  std::optional<size_t> item_of(const Node* node) const {
    const auto found = region_.member_index_.find(node);
    return found == region_.member_index_.end() ? std::nullopt : std::optional(MinCut::first_item + found->second);
  }
  const Move& move_of(size_t item) const { return region_.members_[item - MinCut::first_item].move; }

  std::map<Ints, Demand> demands_on(const Value* source, const Ints& as_it_is, const Ints& moved) const {
    const Shape& shape = source->type.shape;
    std::map<Ints, Demand> demands;
    std::vector<Transposition> views{{source, iota(0, shape.rank())}};
    while (!views.empty()) {
      const auto [view, order] = std::move(views.back());
      views.pop_back();
      const Ints plain = effective_order(order, shape);
      if (view->output_count > 0) demands[plain].always = true;
      for (const auto& [node, operand] : view->uses) {
        const std::optional<size_t> item = item_of(node);
        if (is_transpose(*node)) {
          views.push_back({node->output(), pick(order, *constant_ints(*node->inputs[1]))});
        } else if (takes_adjoints(*node)) {
          const Ints swapped = effective_order(pick(order, move_axis(-1, -2, shape.rank())), shape);
          const bool takes_as_is = plain == as_it_is || swapped == as_it_is,
                     takes_moved = plain == moved || swapped == moved;
          if (!takes_as_is || !takes_moved)
            demands[takes_as_is ? as_it_is : (takes_moved ? moved : plain)].always = true;
        } else if (const Ints wanted =
                       item ? effective_order(pick(order, own_order(move_of(*item).operands[operand], view)), shape)
                            : plain;
                   wanted == plain) {
          demands[plain].always = true;
        } else {
          demands[plain].if_staying.push_back(*item);
          demands[wanted].if_moving.push_back(*item);
        }
      }
    }
    return demands;
  }

  const Region& region_;
  MinCut cut_;
  std::unordered_set<const Value*> added_;
  int64_t current_ = 0;
  bool is_exact_ = true;
};

Region::Region(const Value* seed, const Ints& order, size_t node_limit) : node_limit_(node_limit) {
  reach(seed, order);
  for (size_t next = 0; next < reached_.size(); ++next) {  // NOLINT(modernize-loop-convert): the list grows.
    const auto [value, layout] = reached_[next];
    if (value->producer) visit(value->producer, result_side, layout);
    for (const Use& use : value->uses) visit(use.node, use.operand, layout);
  }
}

void Region::reach(const Value* value, const Ints& order) {
  // Where nothing would move, the layout says nothing to the nodes beyond.
  if (value->constant || !moves_data(order, value->type.shape) || !is_reached_.insert(value).second) return;
  reached_.emplace_back(value, order);
}

void Region::visit(const Node* node, Side side, const Ints& order) {
  if (member_index_.contains(node) || is_transpose(*node) || node->id >= node_limit_) return;
  std::optional<Move> move = move_for(*node, side, order);
  if (!move) return obstacles_.push_back(node);
  for (size_t i = 0; i < node->inputs.size(); ++i) {
    if (node->inputs[i]) reach(node->inputs[i], own_order(move->operands[i], node->inputs[i]));
  }
  for (const Value* output : node->outputs) reach(output, move->result);
  member_index_[node] = members_.size();
  members_.push_back({node, std::move(*move)});
}

Region::Choice Region::cheapest() const {
  Costs costs(*this);
  for (const auto& [node, move] : members_) {
    for (const Value* value : joined(node->inputs, node->outputs)) {
      if (value) costs.add_tensor(value);
    }
  }
  return costs.solve();
}

void Region::apply(Graph& graph, const std::vector<bool>& moves) const {
  Builder builder(graph, evaluate);
  for (size_t index = 0; index < members_.size(); ++index) {
    const auto& [node, move] = members_[index];
    if (!moves[index]) continue;
    builder.set_scope(node->output()->name, node->origins);
    std::vector<Expr> operands;
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      const Expr operand = builder(node->inputs[i]);
      operands.push_back(move.operands[i].empty() ? operand : in_layout(operand, move.operands[i]));
    }
    const std::vector<Expr> results = move.build(operands);
    for (size_t i = 0; i < results.size(); ++i) {
      graph.rename(results[i].value(), node->outputs[i]->name);
      graph.replace(node->outputs[i], transpose(results[i], inverse(move.result)).value());
    }
    graph.erase_if_unused(node);
  }
}

}  // namespace circlet
