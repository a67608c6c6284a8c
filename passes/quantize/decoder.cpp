// A decoder is calibrated as it was exported, on whole texts, so its weights and precisions are decided once. Its steps
// are cut late, and each of their tensors inherits what is known of the one that it holds some rows of.

#include "passes/decoder/decoder.h"

#include "passes/decoder/positions.h"
#include "passes/quantize/calibrated.h"
#include "passes/quantize/quantize.h"
#include "quantize/calibration/steps.h"
#include "quantize/solve.h"

namespace circlet {
namespace {

/// Ends the names of the exported decoder's tensors while it is cut. The names that a builder derives from them lack
/// it, so none of those is mistaken for an older one.
constexpr std::string_view exported_mark = "#exported";

/// What the quantizer's tables say of the exported decoder.
class Inheritance {
 public:
  Inheritance(const Graph& exported, QuantizationState& state)
      : statistics_(std::exchange(state.statistics, {})),
        precisions_(std::exchange(state.precisions.operators, {})),
        settled_(std::exchange(state.settled, {})),
        pinned_(std::exchange(state.pinned, {})),
        state_(state) {
    for (const Node* node : exported.nodes()) {
      if (node->op == Op::Softmax) scores_[node->output()->name] = node->inputs[0]->name;
      if (node->op == Op::BatchMatMul) products_.insert(node->output()->name);
    }
  }

  void hand_on(const std::string& old, const Value& heir) const {
    const auto copy = [&](const auto& from, auto& to) {
      if (from.contains(old)) to.insert_or_assign(heir.name, from.at(old));
    };
    copy(statistics_.norms, state_.statistics.norms);
    copy(statistics_.moments, state_.statistics.moments);
    copy(precisions_, state_.precisions.operators);
    if (settled_.contains(old)) state_.settled.insert(heir.name);
    if (pinned_.contains(old)) state_.pinned.insert(heir.name);
    hand_on_range(old, heir);
    // The scores have been masked since, which leaves the peak of each row as it was.
    if (scores_.contains(old) && heir.producer->op == Op::Softmax)
      hand_on_range(scores_.at(old), *heir.producer->inputs[0]);
    // A product with a cache has been split, and either part may be all of it.
    const Node* sum = heir.producer->op == Op::Reshape ? heir.producer->inputs[0]->producer : heir.producer;
    if (products_.contains(old) && sum && sum->op == Op::Add) {
      for (const Value* part : sum->inputs) hand_on_range(old, *part);
    }
  }

 private:
  void hand_on_range(const std::string& old, const Value& heir) const {
    if (!statistics_.tensors.contains(old)) return;
    quantizer::TensorStatistics& seen = state_.statistics.tensors[heir.name] = statistics_.tensors.at(old);
    seen.channels = {};
    seen.is_partial = true;
  }

  quantizer::Statistics statistics_;
  std::map<std::string, quantizer::Precision> precisions_;
  std::set<std::string> settled_, pinned_, products_;
  /// The operand of each SOFTMAX.
  std::map<std::string, std::string> scores_;
  QuantizationState& state_;
};

}  // namespace

void begin_decoder_quantization(const Model& model, PassContext& context) {
  QuantizationState& state = *context.quantization;
  Model steps = model.clone();
  cut_into_steps(steps, context.options());
  state.float_steps = std::make_shared<const Model>(std::move(steps));

  const States states = states_of(*state.float_steps);
  const std::set<const Value*> positional =
      positional_values(model.main(), concatenated(states.masks, states.position_ids));
  for (const Value* value : positional) state.positional.insert(value->name);
  state.unobserved = state.positional;
  for (const Value* result : positional_results(model.main(), positional)) state.unobserved.erase(result->name);
}

bool cut_calibrated_decoder(Model& model, PassContext& context) {
  QuantizationState& state = *context.quantization;
  require<UsageError>(state.float_steps && state.samples.calibration, "it needs --kv_cache, and the pass calibrate");
  const States states = states_of(*state.float_steps);
  update_precisions(model, context);
  update_statistics(model, context, {.layers = layers_of_few_bits(model.main(), state.precisions, context.target())});
  state.samples.calibration = step_samples(model, states, state.samples.calibration, state.recipe, context.host());

  const Inheritance inheritance(model.main(), state);
  const std::set<const Value*> positional =
      positional_values(model.main(), concatenated(states.masks, states.position_ids));
  for (const Value* value : quantizer::computed_values(model.main())) {
    if (value->producer && !positional.contains(value))
      model.main().rename(value, value->name + std::string(exported_mark));
  }
  cut_into_steps(model, context.options());
  mask_by_arithmetic(model, context);

  std::vector<std::pair<std::string, const Value*>> heirs;
  for (Graph& step : model.graphs) {
    for (const Value* value : quantizer::computed_values(step)) {
      if (!value->producer || !value->name.ends_with(exported_mark)) continue;
      step.rename(value, value->name.substr(0, value->name.size() - exported_mark.size()));
      heirs.emplace_back(value->name, value);
    }
  }
  quantizer::keep_names_unique(model);
  for (const auto& [old, heir] : heirs) inheritance.hand_on(old, *heir);
  state.positional = state.unobserved = {};
  state.samples.graphs = iota(0, std::ssize(model.graphs));
  return true;
}

Rule drop_token_guard(const PassContext& context) {
  const Pattern ids = m_any(), is_negative = m_op(Op::Less, {ids, m_splat(0)});
  return {"drop_token_guard", ids + m_op(Op::Cast, {is_negative}) * m_scalar(),
          [=, state = context.quantization](const Match& m) -> Rewrite {
            const bool are_tokens =
                state->float_steps && quantizer::holds_tokens(*m[ids].value(), states_of(*state->float_steps));
            return are_tokens && m[ids].type() == m.result().type() ? m[ids] : Expr();
          }};
}

}  // namespace circlet
