#include "passes/legalize/litert.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/analysis/constants.h"

namespace circlet {
namespace {

/// How many operators an infinity is followed through.
constexpr int infinity_reach = 8;

bool carries_infinities(const Node& node) {
  return has(node.op, Trait::MovesData) || node.op == Op::Add || node.op == Op::SelectV2 || node.op == Op::ReduceMax;
}

bool holds_infinity(const Value* value, int reach) {
  if (!value || value->type.dtype != DType::F32) return false;
  if (value->constant) {
    const Tensor tensor = value->constant->load();
    return std::ranges::any_of(tensor.as<float>(), [](float x) { return std::isinf(x); });
  }
  const Node* node = value->producer;
  if (reach == 0 || !node || !carries_infinities(*node) || node->op == Op::Gather || node->inputs.size() > 4)
    return false;
  return std::ranges::any_of(node->inputs, [&](const Value* input) { return holds_infinity(input, reach - 1); });
}

bool is_test_for_nan(const Use& use) { return use.node->op == Op::Equal && use.node->inputs[0] == use.node->inputs[1]; }

/// A SOFTMAX, which is where most masks end, cannot tell an infinity from the largest float.
bool shows_infinity(const Value* value, int reach) {
  return value->output_count > 0 || std::ranges::any_of(value->uses, [&](const Use& use) {
           if (use.node->op == Op::Equal) return true;
           return reach > 0 && carries_infinities(*use.node) && shows_infinity(use.node->output(), reach - 1);
         });
}

bool computes_in_place(Op op) {
  return op == Op::Add || op == Op::Sub || op == Op::Mul || op == Op::Div || op == Op::Softmax;
}

/// Whether `node` could write its result over `operand` while the bytes are still needed under another name.
bool would_overwrite(const Node& node, const Value* operand, const std::vector<size_t>& positions) {
  const Node* view = operand->producer;
  if (!view || view->op != Op::Reshape || !operand->has_one_use()) return false;
  if (nominal_bytes(operand->type) != nominal_bytes(node.output()->type)) return false;
  // LiteRT counts the readers of the first tensor that owned the bytes, so it errs only if that is not `source`.
  const Value* source = view->inputs[0];
  if (!source->producer || !computes_in_place(source->producer->op)) return false;
  return std::ranges::any_of(source->uses, [&](const Use& use) {
    return use.node != view && (use.node->op == Op::Reshape || positions[use.node->id] > positions[node.id]);
  });
}

}  // namespace

Rule keep_added_infinities() {
  const auto may_matter = [](const Value& sum) {
    return std::ranges::none_of(sum.uses, is_test_for_nan) && shows_infinity(&sum, infinity_reach);
  };
  return {"keep_added_infinities", m_op(Op::Add).where(may_matter), [](const Match& m) -> Rewrite {
            std::vector<Expr> masks = m.inputs();
            std::erase_if(masks, [](Expr x) { return !holds_infinity(x.value(), infinity_reach); });
            if (masks.empty()) return {};
            const Expr sum = m.input(0) + m.input(1), is_number = equal(sum, sum);
            Expr result = sum;
            for (const Expr& mask : masks) {
              result = select(equal(abs(mask), std::numeric_limits<double>::infinity()) & is_number, mask, result);
            }
            return result;
          }};
}

bool copy_shared_operands(Graph& graph, PassContext& /*context*/) {
  const std::vector<const Node*> nodes = graph.nodes();
  std::vector<size_t> positions(graph.node_count());
  for (size_t i = 0; i < nodes.size(); ++i) positions[nodes[i]->id] = i;
  std::vector<Use> clobbered;
  for (const Node* node : nodes) {
    for (size_t i = 0; computes_in_place(node->op) && i < node->inputs.size(); ++i) {
      if (would_overwrite(*node, node->inputs[i], positions)) clobbered.push_back({node, i});
    }
  }
  Builder builder(graph, nullptr);
  for (const auto& [node, operand] : clobbered) {
    const Expr x = builder(node->inputs[operand]);
    if (x.rank() == 0) continue;  // LiteRT shares no scalar.
    builder.set_scope(x.value()->name, node->origins);
    const Expr zeros = builder.ints(Ints(x.rank(), 0)), rest = builder.ints(Ints(x.rank(), -1));
    graph.set_input(node, operand, builder.add(Op::Slice, {x, zeros, rest}).value());
  }
  return graph.node_count() > positions.size();
}

}  // namespace circlet
