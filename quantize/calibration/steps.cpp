#include "quantize/calibration/steps.h"

#include <algorithm>

#include "interpreter/decoder.h"
#include "quantize/calibration/samples.h"

namespace circlet::quantizer {
namespace {

/// The inputs of the exported decoder, in which each cache has the rows of all tokens.
struct Text {
  std::string name;
  NamedTensors inputs;
  /// The position of the first of its tokens.
  int64_t start = 0;
};

Text text_of(const DataSet& sample, const Graph& exported, const States& states, Interpreter& interpreter) {
  Text text{sample.name, {}};
  for (size_t i = 0; i < sample.inputs.size(); ++i) text.inputs[exported.inputs()[i]->name] = sample.inputs[i];
  const std::vector<Tensor> results = interpreter.run(sample.inputs);
  require(text.inputs.at(states.tokens).extents()[0] == 1, "a sample for a decoder holds one text, but this one is {}",
          text.inputs.at(states.tokens).type());
  for (size_t i = 0; i < results.size(); ++i) {
    const auto cache = std::ranges::find(states.pairs, exported.outputs()[i].name, &State::output);
    if (cache == states.pairs.end()) continue;
    text.start = std::exchange(text.inputs.at(cache->input), results[i]).extents().at(cache->axis.value());
  }
  return text;
}

/// Fills `whole` with the rows from `first` on, over and over.
void repeat_rows(const Tensor& rows, int64_t first, const Tensor& whole, int64_t axis) {
  for (int64_t done = 0, count = 0; done < whole.extents()[axis]; done += count) {
    const int64_t begin = (first + done) % rows.extents()[axis];
    count = std::min(rows.extents()[axis] - begin, whole.extents()[axis] - done);
    copy_rows(rows_of(rows, axis, begin, begin + count), whole, axis, done);
  }
}

/// A text that is shorter than the cache is repeated.
DataSet step_at(const Text& text, int64_t offset, const Graph& step, const States& states) {
  DataSet sample{fmt::format("{}, at token {}", text.name, offset), {}};
  for (const Value* port : step.inputs()) {
    const auto cache = std::ranges::find(states.pairs, port->name, &State::input);
    const bool is_position = port->name == states.position;
    Tensor& input = sample.inputs.emplace_back(Tensor::filled(
        port->type.dtype, port->type.shape.extents(), is_position ? static_cast<double>(text.start + offset) : 0));
    if (is_position) continue;
    const Tensor given = text.inputs.at(port->name).converted(input.dtype());
    if (cache != states.pairs.end()) {
      repeat_rows(given, 0, input, cache->axis.value());
    } else if (port->name == states.tokens) {
      repeat_rows(given, offset, input, 1);
    } else {
      input = given;
    }
  }
  return sample;
}

/// Evenly spread from the first token, whose activations are the largest, to the end of the text. One more is at the
/// end of the cache, since sums over its rows grow until then.
Ints offsets_in(const Text& text, const Graph& step, const States& states, int64_t max_steps) {
  // An encoder runs once.
  if (!input_named(step, states.tokens)) return {0};
  const State& cache = states.pairs.at(0);
  const int64_t length = input_named(step, states.tokens)->type.shape[1].value(),
                room = input_named(step, cache.input)->type.shape[cache.axis.value()].value() - text.start,
                tokens = text.inputs.at(states.tokens).extents()[1];
  if (room < length || tokens == 0) return {};
  const int64_t last = std::max<int64_t>(std::min(tokens, room) - length, 0);
  Ints offsets = iota(0, std::min(max_steps, (last + length - 1) / length + 1));
  for (const int64_t gaps = std::max<int64_t>(offsets.back(), 1); int64_t& offset : offsets)
    offset = offset * last / gaps;
  if (last < room - length) offsets.push_back(room - length);
  return offsets;
}

}  // namespace

SampleSource step_samples(const Model& exported, const States& states, const SampleSource& texts, const Recipe& recipe,
                          const Host& host) {
  const auto kept = std::make_shared<std::vector<Text>>();
  Interpreter interpreter(exported, {.threads = all_cores()});
  Progress progress(host, "filling caches", recipe.steps.texts);
  for_each_sample(exported, texts, [&](const DataSet& sample, int64_t /*count*/) {
    if (std::ssize(*kept) == recipe.steps.texts) return;
    kept->push_back(text_of(sample, exported.main(), states, interpreter));
    progress.advance();
  });
  // Fewer texts give more steps each.
  const int64_t max_steps = recipe.steps.count / std::ssize(*kept);
  return [kept, states, max_steps](const Graph& step, const SampleVisitor& visit) {
    std::vector<std::pair<const Text*, int64_t>> places;
    for (const Text& text : *kept) {
      for (const int64_t offset : offsets_in(text, step, states, max_steps)) places.emplace_back(&text, offset);
    }
    require(!places.empty(), "the past of each sample leaves no room for a step in the cache");
    for (const auto& [text, offset] : places) visit(step_at(*text, offset, step, states), std::ssize(places));
  };
}

}  // namespace circlet::quantizer
