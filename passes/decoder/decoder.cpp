#include "passes/decoder/decoder.h"

#include <cfloat>

#include "ir/analysis/constants.h"
#include "ir/metadata/encoder.h"
#include "passes/decoder/litert_lm.h"

namespace circlet {
namespace {

Signature signature_of(const Graph& step, size_t index, std::string key) {
  Signature signature{std::move(key), index, {}, {}};
  for (const Value* input : step.inputs()) signature.inputs.push_back({input->name, signature.inputs.size()});
  for (const Output& output : step.outputs()) signature.outputs.push_back({output.name, signature.outputs.size()});
  return signature;
}

Ints step_lengths(const PipelineOptions& options, int64_t rows) {
  if (!options.tokens.empty()) return options.tokens;
  return options.target && options.target->has_litert_lm_ports ? litert_lm_tokens(rows) : Ints{1};
}

}  // namespace

States states_of_exported(const Graph& decoder) {
  States states{.position = "position"};
  require<Unsupported>(!input_named(decoder, states.position), "it has an input named position already");
  for (size_t i = 0; const InputRole role : input_roles(decoder)) {
    const Value& input = *decoder.inputs()[i++];
    if (role == InputRole::Tokens) states.tokens = input.name;
    if (role == InputRole::Mask) states.masks.push_back(input.name);
    if (role == InputRole::Positions) states.position_ids.push_back(input.name);
    if (role != InputRole::Cache) continue;
    const Node& appending = *appending_to(input);
    states.pairs.push_back({std::ranges::find(decoder.outputs(), appending.output(), &Output::value)->name, input.name,
                            resolve_axis(appending.attributes[attr::axis], input.type.shape.rank())});
  }
  return states;
}

void cut_into_steps(Model& model, const PipelineOptions& options) {
  if (!options.kv_cache) fail<UsageError>("it needs --kv_cache");
  const Graph decoder = std::move(decoder_of(model).main());
  std::optional<Graph> encoder;
  if (encoder_graph(model) == 0) encoder = std::move(encoder_of(model).main());
  const Masking masking{options.mask_value.value_or(options.quantize ? mildest_mask : -FLT_MAX), !options.quantize};
  model.graphs.clear();
  model.signatures.clear();
  in_context("--kv_cache", [&] {
    for (const int64_t tokens : step_lengths(options, *options.kv_cache)) {
      Graph step = fixed_step(growing_step(decoder, tokens, *options.kv_cache), *options.kv_cache, masking);
      read_caches_in_place(step);
      model.signatures.push_back(signature_of(step, model.graphs.size(), fmt::format("tokens_{}", tokens)));
      model.graphs.push_back(std::move(step));
    }
    record_states(model, states_of_exported(decoder));
  });
  if (!encoder) return;
  model.signatures.push_back(signature_of(*encoder, model.graphs.size(), "encode"));
  model.graphs.push_back(std::move(*encoder));
}

bool fix_kv_cache(Model& model, PassContext& context) {
  context.dynamic_decoder = model.clone();
  cut_into_steps(model, context.options());
  return true;
}

bool report_copied_caches(Model& model, PassContext& context) {
  std::vector<State> copied = states_of(model).pairs;
  std::erase_if(copied, [&](const State& state) {
    const Value* cache = state.axis ? input_named(model.main(), state.input) : nullptr;
    return !cache ||
           std::ranges::none_of(cache->uses, [](const Use& use) { return use.node->op == Op::Concatenation; });
  });
  if (!copied.empty()) {
    context.notify(
        fmt::format("each step copies {} and {} more caches, since attention does not read them as they are stored",
                    quote(copied[0].input), copied.size() - 1));
  }
  return false;
}

}  // namespace circlet
