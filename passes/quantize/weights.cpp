// --weights: finds the samples, and has quantize/weights/ learn from them.

#include "ir/ops/window.h"
#include "passes/quantize/quantize.h"
#include "passes/quantize/state.h"
#include "quantize/annotate.h"
#include "quantize/calibration/texts.h"
#include "quantize/materialize.h"
#include "quantize/weights/balance.h"
#include "quantize/weights/noise_meter.h"

namespace circlet {
namespace {

struct WeightSamples {
  /// They give the moments of the layers' inputs.
  SampleSource calibration;
  /// Each layer is tried in 4 bits on these.
  std::vector<DataSet> trials = {};
};

SampleSource followed_by(const SampleSource& given, const std::vector<DataSet>& more) {
  return [=](const Graph& graph, const SampleVisitor& visit) {
    int64_t total = std::ssize(more);
    const auto visit_given = [&](DataSet sample, int64_t count) {
      total = count + std::ssize(more);
      visit(std::move(sample), total);
    };
    if (given) given(graph, visit_given);
    for (const DataSet& sample : more) visit(sample, total);
  };
}

/// The user's samples and `count` texts of the decoder's own.
WeightSamples with_sampled_texts(const Model& decoder, const States& states, int64_t count,
                                 const PassContext& context) {
  const quantizer::Recipe::Weights& recipe = context.quantization->recipe.weights;
  const int64_t length = std::min(recipe.tokens_of_a_text, context.options().kv_cache.value_or(0));
  std::vector<DataSet> texts, trials;
  for (Ints& text : quantizer::sample_texts(decoder, states, count + recipe.trials, length, context.host())) {
    const bool is_trial = std::ssize(texts) == count;
    if (is_trial) text.resize(std::min(length, recipe.tokens_of_a_trial));
    const Tensor tokens = Tensor::of({1, std::ssize(text)}, text);
    (is_trial ? trials : texts).push_back({"a text", quantizer::inputs_for_tokens(decoder.main(), states, tokens)});
  }
  return {followed_by(context.options().samples, texts), trials};
}

WeightSamples samples_for_weights(const Model& observed, const States& states, bool gives_logits,
                                  PassContext& context) {
  const PipelineOptions& options = context.options();
  const quantizer::Recipe::Weights& recipe = context.quantization->recipe.weights;
  if (options.weights == DType::F16) return {};
  const int64_t texts = options.sampled_texts.value_or(gives_logits && options.weights == DType::I4 ? recipe.texts : 0);
  if (texts > 0) {
    return in_context("sampling texts, which --sampled_texts 0 leaves out", [&] {
      require<Unsupported>(gives_logits, "the model must take any number of tokens and nothing else, and give logits");
      context.notify(fmt::format("--weights calibrates on {} texts that the model samples itself", texts));
      return with_sampled_texts(observed, states, texts, context);
    });
  }
  WeightSamples samples{options.samples};
  if (options.samples) {
    quantizer::for_each_sample(observed, options.samples, [&](DataSet sample, int64_t) {
      if (std::ssize(samples.trials) < recipe.trials) samples.trials.push_back(std::move(sample));
    });
  }
  return samples;
}

quantizer::WeightMoments observed_moments(const Model& observed, const SampleSource& samples,
                                          const PassContext& context) {
  std::vector<const Node*> dense = observed.main().nodes();
  std::erase_if(
      dense, [](const Node* node) { return node->op == Op::DepthwiseConv2D || is_grouped_convolution(node->view()); });
  const quantizer::Wanted wanted{.ranges = false, .layers = dense};
  return moments_by_weights(observed.main(),
                            observe(observed, samples, context.quantization->recipe, wanted, {}, context.host()));
}

}  // namespace

bool quantize_weights(Model& model, PassContext& context) {
  using namespace quantizer;
  const Recipe& recipe = context.quantization->recipe;
  const std::optional<DType> requested = context.options().weights;
  if (!requested) fail<UsageError>("it needs --weights");
  require<UsageError>(context.quantization->float_model != nullptr, "the pass begin_quantization must come first");
  std::optional<Model>& decoder = context.dynamic_decoder;
  if (decoder) keep_names_unique(*decoder);
  const Model& observed = decoder ? *decoder : model;
  const States states = states_of(model);
  const bool gives_logits = decoder && can_sample_texts(decoder->main(), states);

  const WeightSamples samples = samples_for_weights(observed, states, gives_logits, context);
  WeightEvidence evidence;
  if (samples.calibration) {
    evidence.moments = observed_moments(observed, samples.calibration, context);
    std::vector<Graph*> graphs;
    for (Graph& graph : model.graphs) graphs.push_back(&graph);
    if (decoder) graphs.push_back(&decoder->main());
    balance_layers(graphs, evidence.moments, recipe);
  }
  std::optional<WeightNoiseMeter> meter;
  if (samples.calibration && requested == DType::I4 && recipe.weights.max_int8_share > 0) {
    evidence.noise_of =
        std::bind_front(&WeightNoiseMeter::noise_of, &meter.emplace(observed, samples.trials, gives_logits));
  }
  const auto [plan, notices] = solve_weights(model, *requested, evidence, context.target(), recipe, context.host());
  model = materialize(model, plan, context.target());
  for (const std::string& notice : notices) context.notify(notice);
  return true;
}

}  // namespace circlet
