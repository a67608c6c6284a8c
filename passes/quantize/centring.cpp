// A transformer's outliers have one sign, but 16 bits are symmetric, so half the codes lie idle. An INSTANCE_NORM does
// not see a shift of all its elements, and a bias before it can put the middle of their range at 0.

#include "interpreter/evaluate.h"
#include "passes/quantize/quantize.h"
#include "passes/quantize/state.h"

namespace circlet {
namespace {

/// From the operand of a norm back to the result of a layer, if a shift of that reaches the norm and nothing else.
std::vector<const Value*> path_to_layer(const Node& norm) {
  std::vector<const Value*> path;
  for (const Value* x = norm.inputs[0]; x->has_one_use() && x->producer && is_unfused(*x->producer);) {
    const Node& node = *path.emplace_back(x)->producer;
    if (weights_spec(node.op)) return path;
    if (node.op != Op::Add && node.op != Op::Reshape && node.op != Op::Transpose) break;
    const Node* second = node.op == Op::Add ? node.inputs[1]->producer : nullptr;
    x = node.inputs[second && weights_spec(second->op) && node.inputs[1]->has_one_use() ? 1 : 0];
  }
  return {};
}

}  // namespace

bool centre_outliers(Graph& graph, PassContext& context) {
  QuantizationState& state = *context.quantization;
  const quantizer::Recipe& recipe = state.recipe;
  bool changed = false;
  for (const Node* norm : graph.nodes()) {
    const std::vector<const Value*> path =
        norm->op == Op::InstanceNorm ? path_to_layer(*norm) : std::vector<const Value*>();
    const auto is_narrow = [&](const Value* x) {
      return state.precisions.lists(x->producer) && state.precisions.of(x->producer) != DType::I16;
    };
    const auto seen = [&](const Value* x) { return state.statistics.of(*x); };
    if (path.empty() || std::ranges::any_of(path, is_narrow) || !seen(path.back())) continue;
    const Node& layer = *path.back()->producer;
    const Value* bias = layer.input(bias_operand(layer.op));
    const quantizer::RangeObserver& last = seen(*std::ranges::find_if(path, seen))->range;
    if (!bias || !bias->constant || !last.has_outliers(recipe)) continue;

    // The side without outliers keeps the usual room.
    const Interval extremes = hull(hull(last.extremes(), seen(path.back())->range.extremes()), {0, 0});
    const double end = extremes.magnitude() * last.outlier_headroom(recipe);
    const Interval range = clamped(extremes * recipe.ranges.wide_headroom, {-end, end});
    if (range.width() * recipe.equalization.least_gain > 2 * end) continue;
    const Tensor middle = Tensor::filled(DType::F32, {}, (range.low + range.high) / 2);
    const Tensor shifted = evaluate(Op::Sub, std::array{bias->constant->load(), middle}, {})[0];
    graph.set_input(&layer, bias_operand(layer.op), graph.add_constant(bias->name, shifted));
    for (const Value* x : path) {
      state.statistics.tensors[x->name] = {.range = quantizer::RangeObserver({-range.width() / 2, range.width() / 2}),
                                           .is_recorded = true};
    }
    changed = true;
  }
  return changed;
}

}  // namespace circlet
