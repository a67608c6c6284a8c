// A target has fewer kernels in integers than in floats, and those that it has hold fewer values.

#include <algorithm>

#include "passes/legalize/decompose/table.h"
#include "passes/quantize/calibrated.h"
#include "passes/quantize/kernel_limits.h"
#include "passes/quantize/quantize.h"

namespace circlet {
namespace {

/// In powers / SUM(powers), a decomposed softmax, both operands are known well enough from its result to choose the
/// forms of the pieces. That saves a pass over the samples.
void derive_operands_of_softmaxes(const Graph& graph, quantizer::Statistics& statistics) {
  for (const Node* node : graph.nodes()) {
    const Node* powers = node->op == Op::Div ? node->inputs[0]->producer : nullptr;
    const quantizer::TensorStatistics* result =
        powers && powers->op == Op::Exp ? statistics.of(*node->output()) : nullptr;
    if (!result || result->is_partial || !result->sums_of_powers) continue;
    for (size_t i = 0; const Interval& range : {Interval{0, 1}, *result->sums_of_powers})
      statistics.tensors.insert(
          {node->inputs[i++]->name, {.range = quantizer::RangeObserver(range), .is_partial = true}});
  }
}

class IntegerDecomposer {
 public:
  IntegerDecomposer(const Target& target, QuantizationState& state) : target_(target), state_(state) {
    for (const DType dtype : {DType::U8, DType::I8, DType::I16}) routes_[dtype] = quantized_routes(target, dtype);
  }

  /// Whether its form depends on the values of a tensor that has not been observed.
  bool lacks_statistics(const Node& node) const {
    const auto asks = [&](const Decomposition* row) {
      return row->op == node.op && row->note == Decomposition::Note::OfPositive;
    };
    const auto is_unseen = [&](const Value* x) {
      return x && !x->constant && x->type.dtype == DType::F32 && !state_.statistics.of(*x);
    };
    // The result of a steep function may be infinite until its operand has been bounded.
    const bool reads_result = node.op == Op::Cast || node.op == Op::LogSoftmax;
    return (is_unsettled(node) ||
            std::ranges::any_of(routes_, [&](const auto& each) { return std::ranges::any_of(each.second, asks); })) &&
           (std::ranges::any_of(node.inputs, is_unseen) || (reads_result && is_unseen(node.output())));
  }

  Rewrite operator()(const Match& m) const {
    const Graph& graph = m.builder().graph();
    const size_t first = graph.node_count();
    if (lacks_statistics(m.root())) return {};
    Expr result;
    const auto decomposes = [&](DType each) { return static_cast<bool>(result = decomposed(m, each)); };
    std::optional<DType> dtype = kernel_type(m.root(), state_.precisions, target_, decomposes);
    if (dtype && !result && is_unsettled(m.root())) {
      result = within_kernel_limits(m, *dtype, target_, state_);
      if (state_.precisions.of(&m.root()) == DType::I16) dtype = DType::I16;
      state_.settled.insert(m.root().output()->name);
    }
    if (!result) return {};
    for (size_t id = first; id < graph.node_count(); ++id) state_.precisions.set(graph.node(id), dtype.value());
    state_.precisions.set(m.root(), dtype.value());
    // The result's name now stands for its last piece.
    if (!state_.settled.contains(result.value()->name)) state_.settled.erase(m.root().output()->name);
    return result;
  }

 private:
  bool is_unsettled(const Node& node) const {
    return has_kernel_limits(node) && !state_.settled.contains(node.output()->name) &&
           state_.precisions.of(&node) != DType::F32;
  }

  Expr decomposed(const Match& m, DType dtype) const {
    const Node& node = m.root();
    for (const Decomposition* row : routes_.at(dtype)) {
      if (row->op != node.op) continue;
      const quantizer::TensorStatistics* seen = state_.statistics.of(*node.inputs[node.op == Op::Div ? 1 : 0]);
      if (row->note == Decomposition::Note::OfPositive &&
          (!seen || seen->range.extremes().low < 0 || seen->range.extremes().high <= 0))
        continue;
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
  require<UsageError>(context.options().calibrates(), "it needs --quantize and --calibration");
  const IntegerDecomposer decomposer(context.target(), *context.quantization);
  const Pattern computed = m_any_op().where([](const Value& result) {
    return !std::ranges::all_of(result.producer->inputs, [](const Value* x) { return !x || x->constant; });
  });
  const GraphPass decompose = pattern_pass({{"decompose_for_integers", computed, std::cref(decomposer)}});
  const auto in_all_graphs = [&](const auto& change) {
    bool changed = false;
    for (const int64_t graph : context.quantization->samples.graphs) changed |= change(model.graphs[graph], context);
    return changed;
  };
  const auto lacks_statistics = [&](const Graph& graph, const PassContext&) {
    return std::ranges::any_of(graph.nodes(), [&](const Node* node) { return decomposer.lacks_statistics(*node); });
  };
  update_precisions(model, context);
  derive_operands_of_softmaxes(model.main(), context.quantization->statistics);
  if (in_all_graphs(decompose)) return true;
  if (!in_all_graphs(lacks_statistics)) return false;
  update_statistics(model, context);
  update_precisions(model, context);
  return in_all_graphs(decompose);
}

}  // namespace circlet
