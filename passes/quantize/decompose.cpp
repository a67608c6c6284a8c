// A target has fewer kernels in integers than in floats.

#include <algorithm>

#include "passes/legalize/decompose/table.h"
#include "passes/quantize/quantize.h"
#include "passes/quantize/state.h"

namespace circlet {
namespace {

class IntegerDecomposer {
 public:
  IntegerDecomposer(const Target& target, QuantizationState& state) : target_(target), state_(state) {
    for (const DType dtype : {DType::U8, DType::I8, DType::I16}) routes_[dtype] = quantized_routes(target, dtype);
  }

  /// Whether a route depends on the values of a tensor that has not been observed.
  bool lacks_statistics(const Node& node) const {
    const auto asks = [&](const Decomposition* row) {
      return row->op == node.op && row->note == Decomposition::Note::OfPositive;
    };
    return std::ranges::any_of(routes_, [&](const auto& each) { return std::ranges::any_of(each.second, asks); }) &&
           !node.inputs.back()->constant && !state_.statistics.of(*node.inputs.back());
  }

  Rewrite operator()(const Match& m) const {
    const Graph& graph = m.builder().graph();
    const size_t first = graph.node_count();
    Expr result;
    const std::optional<DType> dtype = kernel_type(m.root(), state_.precisions, target_, [&](DType each) {
      return static_cast<bool>(result = decomposed(m, each));
    });
    if (!result) return {};
    for (size_t id = first; id < graph.node_count(); ++id) state_.precisions.set(graph.node(id), dtype.value());
    state_.precisions.set(m.root(), dtype.value());
    return result;
  }

 private:
  Expr decomposed(const Match& m, DType dtype) const {
    const Node& node = m.root();
    for (const Decomposition* row : routes_.at(dtype)) {
      if (row->op != node.op) continue;
      const quantizer::TensorStatistics* seen = state_.statistics.of(*node.inputs.back());
      if (row->note == Decomposition::Note::OfPositive && (!seen || seen->range.extremes().low <= 0)) continue;
      const Rewrite rewrite = row->rewrite(m);
      if (rewrite.results.empty()) continue;
      if (is_unfused(node)) return rewrite.results[0];
      // Those that have a fused activation end in an ADD or a MUL, which takes it over.
      const Node& last = *rewrite.results[0].value()->producer;
      return m.builder().add(last.op, m.inputs(last), {attr::activation(node.attributes[attr::activation])});
    }
    return {};
  }

  const Target& target_;
  QuantizationState& state_;
  std::map<DType, std::vector<const Decomposition*>> routes_;
};

}  // namespace

bool decompose_for_integers(Model& model, PassContext& context) {
  QuantizationState& state = *context.quantization;
  require<UsageError>(context.options().calibrates(), "it needs --quantize and --calibration");
  inherit_precisions(model.main(), state.precisions);
  const IntegerDecomposer decomposer(context.target(), state);
  if (std::ranges::any_of(model.main().nodes(), [&](const Node* node) { return decomposer.lacks_statistics(*node); }))
    state.statistics =
        observe(model, context.options().samples, state.recipe, {}, std::move(state.statistics), context.host());
  const Pattern computed = m_any_op().where([](const Value& result) {
    return result.type.dtype == DType::F32 &&
           !std::ranges::all_of(result.producer->inputs, [](const Value* x) { return !x || x->constant; });
  });
  return pattern_pass({{"decompose_for_integers", computed, std::cref(decomposer)}})(model.main(), context);
}

}  // namespace circlet
