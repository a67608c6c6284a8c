// Region::cheapest. Existing TRANSPOSEs are dissolved: each tensor is supplied in one layout by its producer, is
// demanded in some by its readers, and costs its bytes once for each layout that is demanded and not supplied.
#include <map>

#include "ir/analysis/constants.h"
#include "passes/layout/permutations.h"
#include "passes/layout/region.h"
#include "support/min_cut.h"

namespace circlet {

class Region::Costs {
 public:
  explicit Costs(const Region& region) : region_(region), cut_(region.members_.size()) {}

  void add_tensor(const Value* value) {
    const Value* source = as_transposition(value).source;
    if (source->constant || !added_.insert(source).second) return;
    const Shape& shape = source->type.shape;
    Supply supply{source, item_of(source->producer), effective_permutation(iota(0, shape.rank()), shape)};
    supply.if_moving =
        supply.producer ? effective_permutation(move_of(*supply.producer).result, shape) : supply.if_staying;
    for (const auto& [layout, demand] : demands_on(supply)) add_cost(supply, layout, demand);
  }

  Choice solve() {
    Choice choice{{}, current_ - cut_.solve(), is_exact_};
    for (size_t i = 0; i < region_.members_.size(); ++i) choice.moves.push_back(cut_.moves(MinCut::first_item + i));
    return choice;
  }

 private:
  /// A tensor, and the layout in which its producer makes it.
  struct Supply {
    const Value* source;
    std::optional<size_t> producer;
    Ints if_staying, if_moving = {};
  };
  /// The readers that need one layout.
  struct Demand {
    std::vector<size_t> if_staying, if_moving;
    bool always = false;
  };
  using Demands = std::map<Ints, Demand>;

  std::optional<size_t> item_of(const Node* node) const {
    const auto found = region_.member_index_.find(node);
    return found == region_.member_index_.end() ? std::nullopt : std::optional(MinCut::first_item + found->second);
  }
  const Move& move_of(size_t item) const { return region_.members_[item - MinCut::first_item].move; }

  Demands demands_on(const Supply& supply) const {
    const Shape& shape = supply.source->type.shape;
    Demands demands;
    std::vector<Transposition> views{{supply.source, iota(0, shape.rank())}};
    while (!views.empty()) {
      const auto [view, perm] = std::move(views.back());
      views.pop_back();
      if (view->output_count > 0) demands[effective_permutation(perm, shape)].always = true;
      for (const Use& use : view->uses) {
        if (is_unfused_transpose(*use.node)) {
          views.push_back({use.node->output(), gathered(perm, *constant_ints(*use.node->inputs[1]))});
        } else {
          add_demand(demands, supply, use, perm);
        }
      }
    }
    return demands;
  }

  /// For a reader that now sees the tensor in `perm`.
  void add_demand(Demands& demands, const Supply& supply, const Use& use, const Ints& perm) const {
    const Shape& shape = supply.source->type.shape;
    Ints now = effective_permutation(perm, shape);
    if (takes_adjoints(*use.node)) {
      const Ints swapped = effective_permutation(gathered(perm, move_axis(-1, -2, shape.rank())), shape);
      const auto takes = [&](const Ints& layout) { return layout == now || layout == swapped; };
      if (takes(supply.if_staying) && takes(supply.if_moving)) return;
      if (swapped == supply.if_staying || swapped == supply.if_moving) now = swapped;
      demands[now].always = true;
      return;
    }
    const std::optional<size_t> item = item_of(use.node);
    const Ints own = item ? move_of(*item).operands[use.operand] : Ints();
    const Ints then = effective_permutation(gathered(perm, own_permutation(own, shape.rank())), shape);
    if (then == now) {
      demands[now].always = true;
    } else {
      demands[now].if_staying.push_back(*item);
      demands[then].if_moving.push_back(*item);
    }
  }

  void add_cost(const Supply& supply, const Ints& layout, const Demand& demand) {
    const bool by_staying = layout == supply.if_staying, by_moving = layout == supply.if_moving;
    if (by_staying && by_moving) return;
    const int64_t bytes = nominal_bytes(supply.source->type);
    const std::vector<size_t> stayer{by_moving ? *supply.producer : MinCut::always_stays};
    const std::vector<size_t> mover{by_staying ? *supply.producer : MinCut::always_moves};
    if (!by_staying && (demand.always || !demand.if_staying.empty())) current_ += bytes;
    if (demand.always) return cut_.add_cost(stayer, mover, bytes);
    // A cut can waive the cost only for a reader that chooses unlike the producer. Any other is charged regardless.
    cut_.add_cost(demand.if_staying, mover, bytes);
    cut_.add_cost(stayer, demand.if_moving, bytes);
    const bool stayers_pay = !demand.if_staying.empty(), movers_pay = !demand.if_moving.empty();
    if ((stayers_pay && (movers_pay || by_moving)) || (movers_pay && by_staying)) is_exact_ = false;
  }

  const Region& region_;
  MinCut cut_;
  std::unordered_set<const Value*> added_;
  int64_t current_ = 0;
  bool is_exact_ = true;
};

Region::Choice Region::cheapest() const {
  Costs costs(*this);
  for (const auto& [node, move] : members_) {
    for (const Value* value : concatenated(node->inputs, node->outputs)) {
      if (value) costs.add_tensor(value);
    }
  }
  return costs.solve();
}

}  // namespace circlet
