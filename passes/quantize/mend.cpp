// The search only estimates. What it misses shows when the integer model runs, and is mended here.

#include <algorithm>

#include "passes/quantize/calibrated.h"
#include "passes/quantize/quantize.h"
#include "quantize/precision/layer_config.h"
#include "quantize/precision/remedies.h"
#include "target/legality.h"

namespace circlet {
namespace {

/// A model with all that the passes know of it.
struct Attempt {
  Attempt(const Model& model, const PassContext& context)
      : model(model.clone()), state(*context.quantization), remarks(context.remarks) {}

  void restore(Model& into, PassContext& context) const {
    into = model.clone();
    *context.quantization = state;
    context.remarks = remarks;
  }
  double sqnr() const { return state.error ? state.error->lowest_sqnr() : INFINITY; }

  Model model;
  QuantizationState state;
  Remarks remarks;
};

struct Remedy {
  /// It is tried below the first, and kept if it gains the second or the SQNR was below the floor.
  double threshold, least_gain;
  const char* what;
  std::function<quantizer::Precisions(const Calibrated&, quantizer::Precisions)> precisions;
};

/// The cheapest first. Each builds on those before it.
std::vector<Remedy> remedies(const quantizer::Recipe::Verdict& verdict, bool caps_wide_layers) {
  using namespace quantizer;
  const auto widening = [](bool with_layers) {
    return [=](const Calibrated& c, Precisions before) {
      return widened(c.model.main(), std::move(before), c.pinned(), with_layers);
    };
  };
  const auto floating = [](const Calibrated& c, const Precisions& before) {
    return with_fewest_floats(c.model.main(), before, c.pinned(), c.sensitivity(before.widest()), c.state.recipe);
  };
  return {{std::max(verdict.poor, verdict.floor), verdict.least_gain, "the operators between the layers have 16 bits",
           widening(false)},
          {caps_wide_layers ? -INFINITY : std::max(verdict.ruined, verdict.floor), verdict.least_gain,
           "the layers have 16 bits too", widening(true)},
          {std::max(verdict.ruined, verdict.floor), verdict.least_gain_of_floats,
           "some operators stay in float, for the CPU", floating}};
}

/// Bisects the candidates. If none holds the goal, it gives the one that came nearest.
Attempt cheapest_that_holds(Attempt best, double goal, const std::function<Attempt(size_t)>& attempt) {
  size_t low = best.sqnr() >= goal ? 0 : best.state.chosen + 1;
  size_t high = best.sqnr() >= goal ? best.state.chosen : best.state.candidates.size();
  while (low < high) {
    const size_t middle = (low + high) / 2;
    Attempt next = attempt(middle);
    const bool holds = next.sqnr() >= goal;
    (holds ? high : low) = holds ? middle : middle + 1;
    if (holds || next.sqnr() > best.sqnr()) best = std::move(next);
  }
  return best;
}

std::string verdict_text(const QuantizationError& error) {
  const OutputError& worst = error.worst_output();
  return fmt::format("output {} keeps only {:.1f} dB{}", quote(worst.name), worst.ratio.decibels(),
                     worst.part.empty() ? "" : " in " + worst.part);
}

void require_floor(const QuantizationError& error, double floor) {
  if (error.lowest_sqnr() >= floor) return;
  std::string culprit;
  for (const QuantizationError::Layer& layer : error.worst_layers(1)) {
    culprit = fmt::format(". The worst layer is {} ({}, {}), with {:.1f} dB alone, since {}", quote(layer.tensor),
                          layer.op, layer.dtype, layer.local, layer.cause);
  }
  fail("--quantize: {}, and --min_sqnr asks for {:g}{}", verdict_text(error), floor, culprit);
}

bool has_integer_operator(const quantizer::Precisions& precisions) {
  return std::ranges::any_of(precisions.operators, [](const auto& each) { return each.second.dtype != DType::F32; });
}

}  // namespace

void quantize_until_it_holds(Model& model, PassContext& context, const std::function<void()>& finish) {
  QuantizationState& state = *context.quantization;
  const quantizer::Recipe::Verdict verdict = state.recipe.verdict;
  const Attempt start(model, context);
  const auto attempt = [&] {
    state.config = layer_config_text(model.main(), state.precisions, context.target());
    finish();
    state.statistics = {};
    return Attempt(model, context);
  };
  const auto is_legal = [&] { return find_violations(*context.options().target, model).empty(); };
  Attempt best = attempt();
  if (!best.state.error) return;
  if (context.options().min_sqnr && !start.state.candidates.empty()) {
    best = cheapest_that_holds(std::move(best), verdict.floor, [&](size_t position) {
      start.restore(model, context);
      state.precisions = state.candidates[state.chosen = position].precisions;
      return attempt();
    });
    best.restore(model, context);
  }
  if (best.sqnr() >= (context.options().min_sqnr ? verdict.floor : verdict.poor)) return;
  const std::string first_verdict = verdict_text(*best.state.error);
  const bool was_legal = is_legal();

  quantizer::Precisions tried =
      start.state.candidates.empty() ? start.state.precisions : start.state.candidates[best.state.chosen].precisions;
  for (const Remedy& remedy : remedies(verdict, context.options().max_int16_share.has_value())) {
    if (best.sqnr() >= remedy.threshold) continue;
    start.restore(model, context);
    state.precisions = remedy.precisions(Calibrated(model, context), tried);
    if (state.precisions.operators == tried.operators || !has_integer_operator(state.precisions)) continue;
    tried = state.precisions;
    state.chosen = state.candidates.size();
    context.notify(fmt::format("{}, since otherwise {}", remedy.what, first_verdict));
    Attempt next = attempt();
    const bool helps =
        next.sqnr() >= best.sqnr() + remedy.least_gain || (best.sqnr() < verdict.floor && next.sqnr() > best.sqnr());
    if (helps && (is_legal() || !was_legal)) best = std::move(next);
  }
  best.restore(model, context);
  require_floor(*state.error, verdict.floor);
}

}  // namespace circlet
