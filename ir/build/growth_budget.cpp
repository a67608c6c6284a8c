#include "ir/build/growth_budget.h"

#include <algorithm>

#include "ir/types/constant_views.h"

namespace circlet {
namespace {

constexpr int64_t max_uncounted_bytes = 4 << 10;
/// A scaled copy of a weight saves one cheap operator, so it is worth less space than other folds.
constexpr int64_t max_growth_by_scaled_copies = 1 << 20;

bool is_counted(const Value* value) {
  return value && value->constant && value->constant->byte_size() > max_uncounted_bytes;
}

/// Layers cannot do without their weights in the right layout.
bool only_changes_layout(Op op) {
  return op == Op::Transpose || op == Op::Reshape || op == Op::Squeeze || op == Op::ExpandDims;
}

bool is_scaled_copy(const OpView& fold, int64_t result_bytes) {
  const auto is_copied = [&](const Value* operand) { return operand->constant->byte_size() == result_bytes; };
  return (fold.op == Op::Mul || fold.op == Op::Div) && std::ranges::any_of(fold.inputs, is_copied);
}

Ints sorted_extents(const Constant& constant) {
  Ints extents = constant.extents();
  std::ranges::sort(extents);
  return extents;
}

}  // namespace

bool GrowthBudget::counts(const OpView& fold, int64_t result_bytes) const {
  return !is_waived_ && (result_bytes > max_uncounted_bytes || std::ranges::any_of(fold.inputs, is_counted));
}

bool GrowthBudget::charge(const OpView& fold, int64_t result_bytes, const std::string& key) {
  if (!std::exchange(is_measured_, true)) measure();
  results_are_shared_ = paid_.contains(key);
  results_are_read_elsewhere_ = only_changes_layout(fold.op) && is_read_elsewhere(*fold.inputs[0]);
  if (results_are_shared_) return true;

  double replaced = 0;
  for (auto operand = fold.inputs.begin(); operand != fold.inputs.end(); ++operand) {
    if (*operand && std::find(fold.inputs.begin(), operand, *operand) == operand && is_replaceable(**operand))
      replaced += static_cast<double>((*operand)->constant->byte_size());
  }
  const double cost = static_cast<double>(result_bytes) - replaced;
  if (only_changes_layout(fold.op)) {
    results_are_shared_ = !is_replaceable(*fold.inputs[0]);
  } else if (fold.op == Op::Cast && replaced > 0 && cost > 0) {
    graph_.fold_budget.given_bytes += cost;  // Weights count in the type that they are computed in.
  } else {
    const bool is_copy = is_scaled_copy(fold, result_bytes);
    const double limit = static_cast<double>(is_copy ? max_growth_by_scaled_copies : max_folded_growth) +
                         std::max(graph_.fold_budget.given_bytes, 0.0) / 8;
    // Up to the peak, a fold spends only what earlier ones gave back, as the second slice of a weight does.
    const bool is_covered = growth_ + cost <= std::max(limit, peak_growth_);
    // Each graph counts a weight that several read among those it was given, so a copy would never show as growth.
    const auto is_foreign = [&](const Value* operand) { return is_read_elsewhere(*operand); };
    if (cost > max_uncounted_bytes && (!is_covered || (is_copy && std::ranges::any_of(fold.inputs, is_foreign))))
      return false;
    growth_ += cost;
    peak_growth_ = std::max(peak_growth_, growth_);
  }
  for (const Value* operand : fold.inputs) {
    if (operand) keep(*operand->constant);
  }
  paid_.insert(key);
  return true;
}

void GrowthBudget::record(const std::vector<Constant>& results) {
  for (const Constant& result : results) {
    if (results_are_shared_) keep(result);
    if (results_are_read_elsewhere_) read_elsewhere_.insert(storage_of(result));
  }
}

void GrowthBudget::measure() {
  for (const Graph& graph : model_.empty() ? std::span<const Graph>(&graph_, 1) : model_) {
    std::unordered_map<std::string, int> readers;
    double stored = 0;
    for (const Node* node : graph.nodes()) {
      for (const Value* operand : node->inputs) {
        if (!is_counted(operand)) continue;
        const bool is_table = node->op == Op::Gather && operand == node->inputs[0];
        if (is_table) tables_.push_back(sorted_extents(*operand->constant));
        // Leaving a table out makes room for its tied copy, which the file will not hold.
        if (++readers[storage_of(*operand->constant)] == 1 && !is_table)
          stored += static_cast<double>(operand->constant->byte_size());
      }
    }
    growth_ += std::max(stored - graph.fold_budget.given_bytes, 0.0);
    if (&graph == &graph_) {
      readers_ = std::move(readers);
    } else {
      for (const auto& [storage, count] : readers) read_elsewhere_.insert(storage);
    }
  }
  std::ranges::sort(tables_);
  peak_growth_ = growth_;
}

bool GrowthBudget::is_replaceable(const Value& operand) const {
  const std::string storage = storage_of(*operand.constant);
  const auto read = readers_.find(storage);
  const bool is_shared = operand.uses.size() > 1 || (read != readers_.end() && read->second > 1);
  // A matrix of the size of an embedding table is likely a copy of it, which the file would store once.
  const bool may_be_tied = std::ranges::binary_search(tables_, sorted_extents(*operand.constant));
  return !is_shared && !may_be_tied && !kept_.contains(storage) && !is_read_elsewhere(operand);
}

bool GrowthBudget::is_read_elsewhere(const Value& operand) const {
  return read_elsewhere_.contains(storage_of(*operand.constant));
}

void GrowthBudget::keep(const Constant& constant) { kept_.try_emplace(storage_of(constant), constant); }

}  // namespace circlet
