#include "ir/analysis/discontinuities.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/analysis/constants.h"

namespace circlet {
namespace {

/// Sums of products are exact if the weights are short fractions, and have no order if each has one other term at most.
bool has_trained_weights(const Node& node) {
  constexpr int64_t max_inspected_weights = 1 << 16;
  const bool is_layer = weights_spec(node.op) != nullptr;
  const Value& weights = *node.inputs[is_layer ? weights_operand(node.op) : node.inputs[0]->constant ? 0 : 1];
  if (weights.producer && weights.producer->op == Op::Dequantize) return true;
  if (!weights.constant || weights.type.shape.rank() < 2) return false;
  if (weights.constant->size() > max_inspected_weights) return true;
  const Ints& extents = weights.constant->extents();
  const int64_t sums = extents[is_layer ? weights_spec(node.op)->output_axis : extents.size() - 1];
  const auto is_long = [](double weight) { return std::trunc(weight * 256) != weight * 256; };
  return std::ranges::count_if(weights.constant->load().to_doubles(), is_long) > sums;
}

/// x != x and a comparison with the end of the range ask for NaN and infinity, which no rounding gives.
bool tests_finiteness(const Use& use) {
  const Value* other = use.node->inputs[1 - use.operand];
  return other == use.node->inputs[use.operand] ||
         std::abs(constant_scalar(*other).value_or(0)) >= std::numeric_limits<float>::max();
}

/// ARG_MAX, TOPK_V2 and QUANTIZE are left out: rounding changes only which of two equally good answers they give.
bool is_discontinuous(const Use& use) {
  switch (use.node->op) {
    case Op::Equal:
    case Op::NotEqual:
    case Op::Less:
    case Op::LessEqual:
    case Op::Greater:
    case Op::GreaterEqual: return !tests_finiteness(use);
    case Op::Cast: return !is_float(use.node->output()->type.dtype);
    case Op::Pow: return use.operand == 1;  // A negative base has only whole powers.
    case Op::Floor:
    case Op::Ceil:
    case Op::Round:
    case Op::Sign:
    case Op::FloorDiv:
    case Op::FloorMod:
    case Op::Range: return true;
    default: return !use.node->is_pure();
  }
}

}  // namespace

bool is_irreproducible(const Node& node) {
  if (weights_spec(node.op) || node.op == Op::BatchMatMul) return has_trained_weights(node);
  return has(node.op, Trait::Normalizes) || node.op == Op::Softmax || node.op == Op::LogSoftmax;
}

bool Discontinuities::follow(const Value* value) {
  const auto is_decisive = [&](const Use& use) {
    const auto is_followed = [&](const Value* result) { return answers_.at(result->id); };
    return is_discontinuous(use) ||
           (std::ranges::any_of(use.node->outputs, is_followed) && !is_irreproducible(*use.node));
  };
  // Depth first. A value is answered when it comes up for the second time, after all that is computed from it.
  std::vector<std::pair<const Value*, bool>> pending{{value, false}};
  while (!pending.empty()) {
    const auto [next, is_expanded] = pending.back();
    pending.pop_back();
    if (is_expanded) {
      answers_[next->id] = (is_subgraph_ && next->output_count > 0) || std::ranges::any_of(next->uses, is_decisive);
    } else if (answers_.try_emplace(next->id, false).second && is_float(next->type.dtype)) {
      pending.emplace_back(next, true);
      for (const Use& use : next->uses) {
        for (const Value* result : use.node->outputs) pending.emplace_back(result, false);
      }
    }
  }
  return answers_.at(value->id);
}

}  // namespace circlet
