#include "compare/decoding.h"

#include <algorithm>
#include <cstring>

#include "compare/output_results.h"
#include "compare/runners.h"
#include "interpreter/kernel_call.h"

namespace circlet {
namespace {

using NamedTensors = std::map<std::string, Tensor>;

constexpr std::string_view past_prefix = "past_key_values", present_prefix = "present";

bool has_input(const Graph& graph, std::string_view name) {
  return std::ranges::count(graph.inputs(), name, &Value::name) > 0;
}

NamedTensors run_by_names(ModelRunner& runner, const NamedTensors& feed) {
  const Graph& graph = runner.model().main();
  Tensors inputs;
  for (const Value* input : graph.inputs()) {
    require(feed.contains(input->name), "the fixed-size decoder has no input {}", quote(input->name));
    inputs.push_back(feed.at(input->name).converted(input->type.dtype));
  }
  NamedTensors results;
  for (size_t i = 0; const Tensor& result : runner.run(Mode::Fast, inputs)) results[graph.outputs()[i++].name] = result;
  return results;
}

/// Both are [batch, heads, rows, size].
void store_rows(const Tensor& cache, const Tensor& rows, int64_t position) {
  require(cache.rank() == 4 && rows.rank() == 4, "a cache is {}, and not [batch, heads, rows, size]", cache.type());
  const int64_t heads = cache.extents()[1], row = cache.extents()[3] * byte_width(cache.dtype());
  const int64_t room = cache.extents()[2] * row, added = rows.extents()[2] * row;
  for (int64_t head = 0; head < heads; ++head)
    std::memcpy(&cache.bytes()[head * room + position * row], &rows.bytes()[head * added], added);
}

/// What the two decoders take in each step.
class DecodingState {
 public:
  DecodingState(const Graph& a, const Graph& b, const std::vector<DataSet>& data, int64_t seed)
      : generator_(seed, 0), tokens_(b.inputs()[0]) {
    for (size_t i = 0; !data.empty() && i < std::min(a.inputs().size(), data[0].inputs.size()); ++i)
      given_[a.inputs()[i]->name] = data[0].inputs[i];
    const DimBindings none({}, {}, {1});
    domains_ = input_domains(b, none);
    for (size_t i = 0; i < b.inputs().size(); ++i) {
      const Value& input = *b.inputs()[i];
      const std::string present =
          std::string(present_prefix) + input.name.substr(std::min(input.name.size(), past_prefix.size()));
      const bool is_cache =
          input.name.starts_with(past_prefix) && std::ranges::count(b.outputs(), present, &Output::name) > 0;
      Ints extents = input.type.shape.extents();
      // The unused rows of a cache hold noise, which must not matter.
      fixed[input.name] = !is_cache && given_.contains(input.name)
                              ? given_[input.name]
                              : generator_.draw(input.type.dtype, extents, domains_[i]);
      growing[input.name] = fixed[input.name];
      if (!is_cache) continue;
      caches_[present] = input.name;
      rows_ = std::exchange(extents.at(2), 0);
      growing[input.name] = Tensor(input.type.dtype, extents);
    }
    require(!caches_.empty(), "the decoder's caches are not named {}.* and {}.*", past_prefix, present_prefix);
  }

  int64_t steps() const {
    constexpr int64_t random_tokens = 24;
    const int64_t length =
        given_.contains(tokens_->name) ? given_.at(tokens_->name).extents().at(1) : std::max(random_tokens, 2 * count_);
    return std::min(length, rows_) / count_;
  }

  void begin_step(int64_t step) {
    position_ = step * count_;
    Tensor tokens = generator_.draw(tokens_->type.dtype, tokens_->type.shape.extents(), domains_[0]);
    if (const auto given = given_.find(tokens_->name); given != given_.end()) {
      const Tensor all = given->second.converted(tokens.dtype());
      tokens = Tensor::copy_of(tokens.dtype(), tokens.extents(),
                               all.bytes().subspan(step * tokens.bytes().size(), tokens.bytes().size()));
    }
    fixed[tokens_->name] = growing[tokens_->name] = tokens;
    fixed["position"] = Tensor::of({1}, Ints{position_});
    growing["attention_mask"] = growing["decoder_attention_mask"] =
        Tensor::filled(DType::I64, {1, position_ + count_}, 1);
    growing["cache_position"] = Tensor::of({count_}, iota(position_, position_ + count_));
    growing["position_ids"] = growing["cache_position"].reshaped({1, count_});
  }

  void end_step(const NamedTensors& of_a, const NamedTensors& of_b) {
    for (const auto& [present, past] : caches_) {
      growing[past] = of_a.at(present);
      store_rows(fixed[past], of_b.at(present), position_);
    }
  }

  NamedTensors growing, fixed;

 private:
  InputGenerator generator_;
  const Value* tokens_;
  int64_t count_ = tokens_->type.shape.at(1).value(), rows_ = 0, position_ = 0;
  NamedTensors given_;
  std::vector<InputDomain> domains_;
  /// The input of each, by its output.
  std::map<std::string, std::string> caches_;
};

}  // namespace

bool is_decoder_and_its_step(const Graph& a, const Graph& b) {
  const auto grows = [](const Value* input) {
    return input->name.starts_with(past_prefix) && !input->type.shape.is_static();
  };
  return has_input(b, "position") && !has_input(a, "position") && std::ranges::any_of(a.inputs(), grows);
}

ComparisonReport compare_decoding(const NamedModel& a, const NamedModel& b, const std::vector<DataSet>& data,
                                  const CompareOptions& options) {
  const Graph& step = b.model.main();
  ModelRunner growing(a, options), fixed(b, options);
  DecodingState state(a.model.main(), step, data, options.seed);
  require(state.steps() > 0, "the data has fewer tokens than one step takes");
  // The caches show in the later steps' outputs.
  Graph compared = step.clone();
  std::vector<Output> outputs = compared.outputs();
  std::erase_if(outputs, [](const Output& output) { return output.name.starts_with(present_prefix); });
  compared.set_outputs(outputs);

  ComparisonReport report{.quantization =
                              QuantizationError{.samples = state.steps(), .has_generated_inputs = data.empty()}};
  for (const Output& output : outputs) {
    require(std::ranges::count(a.model.main().outputs(), output.name, &Output::name) > 0, "{} has no output {}", a.name,
            quote(output.name));
    report.comparison.outputs.push_back(output.name);
    report.quantization->outputs.push_back({output.name});
  }
  Progress progress(options.host, "decoding", state.steps());
  for (int64_t index = 0; index < state.steps(); ++index, progress.advance()) {
    state.begin_step(index);
    const NamedTensors of_a = run_by_names(growing, state.growing), of_b = run_by_names(fixed, state.fixed);
    Tensors expected, actual;
    for (auto& [name, ratio, part, agreement] : report.quantization->outputs)
      ratio.add(expected.emplace_back(of_a.at(name)), actual.emplace_back(of_b.at(name)));
    report.comparison.samples.push_back(
        {fmt::format("step {}", index + 1), {}, judge_stored(compared, expected, actual, options)});
    state.end_step(of_a, of_b);
  }
  return report;
}

}  // namespace circlet
