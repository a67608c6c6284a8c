#include "compare/decoding.h"

#include <algorithm>

#include "compare/output_results.h"
#include "compare/quantized/float_twin.h"
#include "compare/runners.h"
#include "interpreter/decoder.h"
#include "ir/metadata/encoder.h"

namespace circlet {
namespace {

/// The exported decoder, which keeps its caches as `Decoder` does.
class GrowingDecoder {
 public:
  GrowingDecoder(const NamedModel& model, States states, const CompareOptions& options)
      : runner_(model, options), states_(std::move(states)) {}

  NamedTensors held;

  NamedTensors step(const Tensor& tokens, int64_t position) {
    const Graph& graph = runner_.model().main();
    const int64_t count = tokens.extents()[1];
    held[states_.tokens] = tokens;
    for (const std::string& name : states_.masks) held[name] = Tensor::filled(DType::I64, {1, position + count}, 1);
    std::vector<Tensor> inputs;
    for (const Value* input : graph.inputs()) {
      if (std::ranges::count(states_.position_ids, input->name) > 0) {
        const Ints leading(std::max<int64_t>(input->type.shape.rank() - 1, 0), 1);
        held[input->name] = Tensor::of(concatenated(leading, {count}), iota(position, position + count));
      }
      require(held.contains(input->name), "the fixed-size decoder has no input {}", quote(input->name));
      inputs.push_back(held[input->name].converted(input->type.dtype));
    }
    NamedTensors results;
    for (size_t i = 0; const Tensor& result : runner_.run(Mode::Fast, inputs))
      results[graph.outputs()[i++].name] = result;
    for (const State& state : states_.pairs) {
      require(results.contains(state.output), "the growing decoder has no output {}", quote(state.output));
      held[state.input] = results[state.output];
    }
    return results;
  }

 private:
  ModelRunner runner_;
  States states_;
};

/// One step, and how many tokens it is given.
struct Turn {
  int64_t length, tokens;
};

/// The longest step takes most of the tokens, as it does a prompt, and leaves a few for each of the others. If there
/// are too few for it, it is padded.
std::vector<Turn> schedule_for(int64_t tokens, Ints lengths) {
  constexpr int64_t few = 16;
  std::vector<Turn> schedule;
  for (; !lengths.empty() && tokens > 0; lengths.pop_back()) {
    int64_t left = 0;
    for (const int64_t shorter : std::span(lengths).first(lengths.size() - 1)) left += std::max(shorter, few);
    const int64_t length = lengths.back(), share = tokens - std::min(left, tokens / 2);
    schedule.insert(schedule.end(), std::max<int64_t>(share / length, 1), {length, std::min(length, share)});
    tokens -= std::max<int64_t>(share / length, 1) * schedule.back().tokens;
  }
  return schedule;
}

class DecodingComparison {
 public:
  DecodingComparison(const NamedModel& a, const NamedModel& b, const CompareOptions& options)
      : a_(a),
        b_(b),
        options_(options),
        fixed_(in_context(b.name, [&] { return Decoder(b.model, {.threads = options.threads}); })),
        growing_({a.name, exported_}, fixed_.states(), options),
        step_(fixed_.graph_for(fixed_.lengths()[0]).clone()),
        generator_(options.seed, 0) {
    use_float_ports(step_);
    domains_ = input_domains(step_, DimBindings({}, {}, {1}));
    std::vector<Output> outputs = step_.outputs();
    std::erase_if(outputs, [&](const Output& output) { return fixed_.states().has_port(output.name); });
    step_.set_outputs(outputs);
    for (const Output& output : outputs) {
      require(output_named(a.model.main(), output.name), "{} has no output {}", a.name, quote(output.name));
      report.comparison.outputs.push_back(output.name);
      error.outputs.push_back({output.name});
    }
  }

  ComparisonReport report;
  QuantizationError error;

  size_t step_count() const { return fixed_.lengths().size(); }

  /// Every other text begins with the short steps, so that each graph meets the first token.
  void add(const NamedTensors& given) {
    const Tensor tokens = begin_text(encoder_graph(b_.model) ? with_encoder_results(given) : given);
    const int64_t count = std::min(tokens.extents().at(1), fixed_.capacity() - fixed_.position);
    std::vector<Turn> schedule = schedule_for(count, fixed_.lengths());
    if (error.samples++ % 2 == 1) std::ranges::reverse(schedule);
    for (int64_t done = 0; const Turn& turn : schedule) {
      if (fixed_.position + turn.length > fixed_.capacity()) continue;
      add_step(rows_of(tokens, 1, done, done + turn.tokens), turn.length);
      done += turn.tokens;
    }
  }

 private:
  /// Each side runs its own encoder.
  NamedTensors with_encoder_results(NamedTensors given) {
    require<UsageError>(encoder_graph(a_.model) == 0, "{} has an encoder: name that of {} with --encoder", b_.name,
                        a_.name);
    const Model encoder = encoder_of(a_.model);
    const std::vector<InputDomain> domains = input_domains(encoder.main(), DimBindings({}, {}, {1}));
    std::vector<Tensor> inputs;
    for (const Value* input : encoder.main().inputs()) {
      Tensor& values = given[input->name];
      if (!values) values = generator_.draw(input->type.dtype, input->type.shape.extents(), domains[inputs.size()]);
      inputs.push_back(values.converted(input->type.dtype));
      in_context(b_.name, [&] { fixed_.set(input->name, values); });
    }
    const std::vector<Tensor> results = ModelRunner({a_.name, encoder}, options_).run(Mode::Fast, inputs);
    for (size_t i = 0; const State& result : encoder_results(a_.model)) given[result.input] = results.at(i++);
    return given;
  }

  /// Sets all inputs but the tokens, which it returns.
  Tensor begin_text(const NamedTensors& given) {
    constexpr int64_t random_tokens = 24;
    const States& states = fixed_.states();
    Tensor tokens;
    fixed_.position = 0;
    int64_t cached = 0;
    for (size_t i = 0; i < step_.inputs().size(); ++i) {
      const Value& input = *step_.inputs()[i];
      const auto found = given.find(input.name);
      const auto cache = std::ranges::find(states.pairs, input.name, &State::input);
      Ints extents = input.type.shape.extents();
      if (input.name == states.tokens) extents[1] = std::max(random_tokens, 2 * fixed_.lengths().back());
      const Tensor noise = generator_.draw(input.type.dtype, extents, domains_[i]);
      Tensor& values = growing_.held[input.name] = found == given.end() ? noise : found->second;
      if (input.name == states.tokens) {
        tokens = values;
      } else if (cache == states.pairs.end() || !cache->axis) {
        if (input.name != states.position) fixed_.set(input.name, values);
      } else {
        // The unused rows of a cache hold noise, which must not matter.
        if (found == given.end()) values = rows_of(noise, *cache->axis, 0, 0);
        fixed_.set(input.name, noise);
        in_context("input " + quote(input.name), [&] { fixed_.store(*cache, values); });
        cached = values.extents()[*cache->axis];
      }
    }
    fixed_.position = cached;
    return tokens;
  }

  void add_step(const Tensor& tokens, int64_t length) {
    const NamedTensors of_a = growing_.step(tokens, fixed_.position);
    const NamedTensors of_b = in_context(b_.name, [&] { return fixed_.step(tokens, length); });
    // A step for prompts may give only caches, which show in the later steps.
    if (of_b.empty() && !error.outputs.empty()) return;
    std::vector<Tensor> expected, actual;
    for (OutputError& output : error.outputs) {
      require(of_b.contains(output.name), "a step of {} has no output {}", b_.name, quote(output.name));
      const Tensor &exact = expected.emplace_back(of_a.at(output.name)), &padded = of_b.at(output.name);
      const bool has_padding = length > tokens.extents()[1] && padded.rank() > 1 && padded.extents()[1] == length;
      const Tensor& got = actual.emplace_back(has_padding ? rows_of(padded, 1, 0, tokens.extents()[1]) : padded);
      require(exact.extents() == got.extents(), "output {} is {} in {}, but {} in {}", quote(output.name), exact.type(),
              a_.name, got.type(), b_.name);
      output.ratio.add(exact, got);
    }
    if (!expected.empty() && is_integer(tokens.dtype()) && is_float(expected[0].dtype()) && expected[0].rank() == 3)
      error.predictions.add(expected[0], actual[0]);
    std::vector<SampleResult>& samples = report.comparison.samples;
    samples.push_back(
        {fmt::format("step {}", samples.size() + 1), {}, judge_stored(step_, expected, actual, options_)});
  }

  const NamedModel &a_, &b_;
  const CompareOptions& options_;
  Decoder fixed_;
  Model exported_ = decoder_of(a_.model);
  GrowingDecoder growing_;
  /// The shortest, with float ports, and with only the outputs that are compared.
  Graph step_;
  InputGenerator generator_;
  std::vector<InputDomain> domains_;
};

}  // namespace

bool is_decoder_and_its_step(const Model& a, const Model& b) {
  const States states = states_of(b);
  return states.is_decoder() && !input_named(a.main(), states.position) &&
         std::ranges::any_of(states.pairs, [&](const State& state) {
           const Value* cache = input_named(a.main(), state.input);
           return cache && !cache->type.shape.is_static();
         });
}

ComparisonReport compare_decoding(const NamedModel& a, const NamedModel& b, const std::vector<DataSet>& texts,
                                  const CompareOptions& options) {
  DecodingComparison comparison(a, b, options);
  const std::vector<const Value*>& inputs = a.model.main().inputs();
  const size_t count = texts.empty() ? std::min<size_t>(comparison.step_count(), 2) : texts.size();
  Progress progress(options.host, "decoding", count);
  for (size_t text = 0; text < count; ++text, progress.advance()) {
    NamedTensors given;
    for (size_t i = 0; !texts.empty() && i < std::min(inputs.size(), texts[text].inputs.size()); ++i)
      given[inputs[i]->name] = texts[text].inputs[i];
    texts.empty() ? comparison.add(given) : in_context(texts[text].name, [&] { comparison.add(given); });
  }
  require(!comparison.report.comparison.samples.empty(), "the data has no tokens, or no room for them in the cache");
  comparison.error.has_generated_inputs = texts.empty();
  comparison.report.quantization = std::move(comparison.error);
  return std::move(comparison.report);
}

}  // namespace circlet
