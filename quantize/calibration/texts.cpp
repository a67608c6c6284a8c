#include "quantize/calibration/texts.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "interpreter/interpreter.h"

namespace circlet::quantizer {
namespace {

bool is_among(const std::vector<std::string>& names, const Value& input) {
  return std::ranges::count(names, input.name) > 0;
}

Tensor empty_cache(const Type& cache, int64_t axis, int64_t batch) {
  Shape shape = cache.shape;
  if (!shape[0].is_static()) shape[0] = batch;
  return {cache.dtype, shape.with({axis}, 0).extents()};
}

Tensor positions_after(int64_t past, const Ints& extents) {
  Ints places = iota(0, product(extents));
  for (int64_t& place : places) place = past + place % extents.back();
  return Tensor::of(extents, places);
}

/// The standard's distributions differ between libraries, and its engines do not.
int64_t drawn_token(std::span<const float> logits, std::mt19937& engine) {
  const float top = std::ranges::max(logits);
  std::vector<double> sums;
  sums.reserve(logits.size());
  for (double sum = 0; const float logit : logits) sums.push_back(sum += std::exp(logit - top));
  require(std::isfinite(sums.back()), "its logits are not finite");
  return std::ranges::upper_bound(sums, sums.back() * std::ldexp(static_cast<double>(engine()), -32)) - sums.begin();
}

class TextSampler {
 public:
  TextSampler(const Model& decoder, const States& states)
      : graph_(decoder.main()), states_(states), interpreter_(decoder, {.threads = all_cores()}) {}

  /// An export may have fixed the batch, even if its ports do not say so.
  bool takes_batches() {
    const Tensor two_texts = Tensor::filled(DType::I64, {2, 1}, 0);
    return !try_input([&] { interpreter_.run(inputs_for_tokens(graph_, states_, two_texts)); });
  }

  /// Side by side, so that the weights are read once for a token of each.
  void write(std::span<Ints> texts, int64_t length, Progress& progress) {
    const int64_t vocabulary = graph_.outputs()[0].value->type.shape[2].value();
    for (Ints& text : texts) text = {static_cast<int64_t>(engine_()) % vocabulary};
    std::map<std::string, Tensor> caches;
    for (int64_t past = 0; past + 1 < length; ++past, progress.advance(texts.size())) {
      Ints last;
      for (const Ints& text : texts) last.push_back(text.back());
      const Tensor logits = step(Tensor::of({std::ssize(last), 1}, last), past, caches);
      require(logits.size() == std::ssize(texts) * vocabulary, "it gives no row of logits for each text");
      for (size_t i = 0; i < texts.size(); ++i)
        texts[i].push_back(drawn_token(logits.as<float>().subspan(i * vocabulary, vocabulary), engine_));
    }
  }

 private:
  Tensor step(const Tensor& tokens, int64_t past, std::map<std::string, Tensor>& caches) {
    std::vector<Tensor> inputs = inputs_for_tokens(graph_, states_, tokens, past);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (const auto cache = caches.find(graph_.inputs()[i]->name); cache != caches.end()) inputs[i] = cache->second;
    }
    const std::vector<Tensor> outputs = interpreter_.run(inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const auto cache = std::ranges::find(states_.pairs, graph_.outputs()[i].name, &State::output);
      if (cache != states_.pairs.end()) caches[cache->input] = outputs[i];
    }
    return outputs[0];
  }

  const Graph& graph_;
  const States& states_;
  Interpreter interpreter_;
  std::mt19937 engine_{0};
};

}  // namespace

std::vector<Tensor> inputs_for_tokens(const Graph& decoder, const States& states, const Tensor& tokens, int64_t past) {
  const int64_t batch = tokens.extents().at(0), count = tokens.extents().at(1);
  std::vector<Tensor> inputs;
  for (const Value* input : decoder.inputs()) {
    Tensor given = input->name == states.tokens ? tokens : Tensor();
    if (is_among(states.masks, *input)) given = Tensor::filled(DType::I64, {batch, past + count}, 1);
    if (is_among(states.position_ids, *input))
      given = positions_after(past, input->type.shape.rank() == 1 ? Ints{count} : Ints{batch, count});
    if (const auto cache = std::ranges::find(states.pairs, input->name, &State::input); cache != states.pairs.end())
      given = empty_cache(input->type, cache->axis.value_or(0), batch);
    inputs.push_back(given ? given.converted(input->type.dtype) : given);
  }
  return inputs;
}

bool can_sample_texts(const Graph& decoder, const States& states) {
  const auto is_known = [&](const Value* input) {
    const bool is_for_each_token =
        input->name == states.tokens || is_among(states.masks, *input) || is_among(states.position_ids, *input);
    return states.has_port(input->name) || (is_for_each_token && input->type.shape.rank() <= 2);
  };
  const Type &tokens = input_named(decoder, states.tokens)->type, &logits = decoder.outputs()[0].value->type;
  if (!std::ranges::all_of(decoder.inputs(), is_known) || !is_integer(tokens.dtype) || tokens.shape[1].is_static() ||
      logits.dtype != DType::F32 || logits.shape.rank() != 3)
    return false;
  // Hidden states would not have a column for each row of the embedding table.
  return std::ranges::any_of(decoder.nodes(), [&](const Node* node) {
    return node->op == Op::Gather && node->inputs[0]->constant && node->inputs[0]->type.shape[0] == logits.shape[2];
  });
}

std::vector<Ints> sample_texts(const Model& decoder, const States& states, int64_t count, int64_t length,
                               const Host& host) {
  constexpr int64_t largest_batch = 32;
  TextSampler sampler(decoder, states);
  const int64_t batch = sampler.takes_batches() ? largest_batch : 1;
  std::vector<Ints> texts(count);
  Progress progress(host, "sampling texts", count * (length - 1));
  for (int64_t first = 0; first < count; first += batch)
    sampler.write(std::span(texts).subspan(first, std::min(batch, count - first)), length, progress);
  return texts;
}

}  // namespace circlet::quantizer
