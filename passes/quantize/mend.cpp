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
  Attempt(const Model& model, const PassContext& context, bool holds = false)
      : model(model.clone()), state(*context.quantization), remarks(context.remarks), holds(holds) {}

  void restore(Model& into, PassContext& context) const {
    into = model.clone();
    *context.quantization = state;
    context.remarks = remarks;
  }
  double sqnr() const { return state.error ? state.error->lowest_sqnr() : INFINITY; }
  /// Without the margin for chance. A remedy is too dear for a model that is only possibly poor.
  double likely_sqnr() const {
    double lowest = state.error->standard_errors.empty() ? sqnr() : INFINITY;
    for (size_t k = 0; const double margin : state.error->standard_errors)
      lowest = std::min(lowest, state.error->outputs[k++].ratio.decibels() + margin);
    return lowest;
  }

  Model model;
  QuantizationState state;
  Remarks remarks;
  /// Whether it keeps the floor, and passes the caller's own test.
  bool holds;
};

struct Remedy {
  /// It is tried below the first, and kept if it gains the second. For a model that does not hold, any gain will do.
  double threshold, least_gain;
  const char* what;
  std::function<quantizer::Precisions(const Calibrated&, quantizer::Precisions)> precisions;
  bool is_allowed = true;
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
  return {{verdict.poor, verdict.least_gain, "the operators between the layers have 16 bits", widening(false)},
          {verdict.ruined, verdict.least_gain, "the layers have 16 bits too", widening(true), !caps_wide_layers},
          {verdict.ruined, verdict.least_gain_of_floats, "some operators stay in float, for the CPU", floating}};
}

/// Bisects the candidates. If none holds the goal, it gives the one that came nearest.
Attempt cheapest_that_holds(Attempt best, const std::function<Attempt(size_t)>& attempt) {
  size_t low = best.holds ? 0 : best.state.chosen + 1;
  size_t high = best.holds ? best.state.chosen : best.state.candidates.size();
  while (low < high) {
    const size_t middle = (low + high) / 2;
    Attempt next = attempt(middle);
    (next.holds ? high : low) = next.holds ? middle : middle + 1;
    if (next.holds || (!best.holds && next.sqnr() > best.sqnr())) best = std::move(next);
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
  Attempt start(model, context);
  // They are large, and a second attempt is rare.
  start.state.statistics.moments = {};
  const auto attempt = [&] {
    state.config = layer_config_text(model.main(), state.precisions, context.target());
    finish();
    state.statistics = {};
    const bool keeps_floor = !state.error || state.error->lowest_sqnr() >= verdict.floor;
    return Attempt(model, context, keeps_floor && (!state.goal || state.goal(model)));
  };
  const auto is_legal = [&] { return find_violations(*context.options().target, model).empty(); };
  Attempt best = attempt();
  if (!best.state.error) return;
  if (state.has_goal && !start.state.candidates.empty()) {
    best = cheapest_that_holds(std::move(best), [&](size_t position) {
      start.restore(model, context);
      state.precisions = state.candidates[state.chosen = position].precisions;
      return attempt();
    });
    best.restore(model, context);
  }
  if (best.holds && (state.has_goal || best.likely_sqnr() >= verdict.poor)) return;
  const std::string first_verdict = verdict_text(*best.state.error);
  const bool was_legal = is_legal();

  quantizer::Precisions tried =
      start.state.candidates.empty() ? start.state.precisions : start.state.candidates[best.state.chosen].precisions;
  for (const Remedy& remedy : remedies(verdict, context.options().max_int16_share.has_value())) {
    if (!remedy.is_allowed || (best.holds && (state.has_goal || best.likely_sqnr() >= remedy.threshold))) continue;
    start.restore(model, context);
    state.precisions = remedy.precisions(Calibrated(model, context), tried);
    if (state.precisions.operators == tried.operators || !has_integer_operator(state.precisions)) continue;
    tried = state.precisions;
    state.chosen = state.candidates.size();
    context.notify(fmt::format("{}, since otherwise {}", remedy.what, first_verdict));
    Attempt next = attempt();
    const bool helps = (next.holds && next.sqnr() >= best.sqnr() + remedy.least_gain) ||
                       (!best.holds && (next.holds || next.sqnr() > best.sqnr()));
    if (helps && (is_legal() || !was_legal)) best = std::move(next);
  }
  best.restore(model, context);
  require_floor(*state.error, verdict.floor);
  require(best.holds, "--quantize: no plan holds the goal. In the most accurate one, {}", verdict_text(*state.error));
}

}  // namespace circlet
