#include "passes/decoder/litert_lm.h"

#include <algorithm>

#include "ir/build/op_builders.h"
#include "ir/metadata/states.h"

namespace circlet {
namespace {

/// LiteRT-LM tells keys from values only by these names, and treats them alike.
std::string litert_lm_cache_name(size_t index) {
  return fmt::format("kv_cache_{}_{}", index % 2 == 0 ? 'k' : 'v', index / 2);
}

void require_drivable(const Graph& step, const States& states) {
  for (const Value* input : step.inputs()) {
    const bool is_token_input = input->name == states.tokens && is_integer(input->type.dtype);
    require<Unsupported>(is_token_input || input->name == states.position || states.has_port(input->name),
                         "it feeds nothing but token ids, so input {} would be missing", quote(input->name));
  }
  const Output& logits = step.outputs()[0];
  require<Unsupported>(!states.has_port(logits.name) && logits.value->type.shape.rank() == 3,
                       "it needs the logits first, but output {} is {}", quote(logits.name), logits.value->type);
}

/// The step reads the first of them, since the others follow from it.
void take_position_of_each_token(Graph& step, const std::string& name, int64_t tokens) {
  if (tokens == 1) return;
  const Value* first = input_named(step, name);
  Builder builder(step, nullptr);
  builder.set_scope(name, {name});
  std::vector<const Value*> inputs = step.inputs();
  const Value* all = *std::ranges::find(inputs, first) = step.add_value({.name = name, .type = {DType::I32, {tokens}}});
  step.set_inputs(inputs);
  step.replace(first, slice(builder(all), 0, 0, 1).value());
}

/// DYNAMIC_UPDATE_SLICE would move rows that do not fit, and so overwrite earlier ones. A table of the places that do
/// fit makes that an error.
Expr first_new_element(const Shape& cache, int64_t axis, int64_t tokens, Expr position) {
  const int64_t places = cache[axis].value() - tokens + 1;
  std::vector<int32_t> starts(places * cache.rank());
  for (int32_t place = 0; place < places; ++place) starts[place * cache.rank() + axis] = place;
  const Expr table = position.builder().constant(Tensor::of({places, cache.rank()}, starts));
  return reshape(gather(table, position, 0), {cache.rank()});
}

/// Only the step of one token keeps its logits, which for a prompt would take time and memory and never be read.
void give_whole_caches(Graph& step, const States& states, int64_t tokens) {
  Builder builder(step, nullptr);
  std::vector<Output> outputs(step.outputs().begin(), step.outputs().begin() + (tokens == 1 ? 1 : 0));
  std::map<std::pair<Ints, int64_t>, Expr> starts;
  for (const auto& [output, input, axis] : states.pairs) {
    builder.set_scope(output, {output});
    const Expr cache = builder(input_named(step, input)), rows = builder(output_named(step, output));
    Expr& start = starts[{cache.shape().extents(), axis.value_or(0)}];
    if (!start)
      start = first_new_element(cache.shape(), axis.value_or(0), tokens, builder(input_named(step, states.position)));
    if (rows.value()->name == output) step.rename(rows.value(), output + "#rows");
    outputs.push_back({output, builder.add(Op::DynamicUpdateSlice, {cache, rows, start}).value()});
  }
  step.set_outputs(outputs);
  step.eliminate_dead_code();
}

Signature litert_lm_signature(const Graph& step, size_t graph, const States& states, int64_t tokens) {
  std::map<std::string, std::string> names{{states.tokens, "tokens"}, {states.position, "input_pos"}};
  for (size_t i = 0; i < states.pairs.size(); ++i)
    names[states.pairs[i].input] = names[states.pairs[i].output] = litert_lm_cache_name(i);
  Signature signature{tokens == 1 ? "decode" : fmt::format("prefill_{}", tokens), graph, {}, {}};
  for (const Value* input : step.inputs()) signature.inputs.push_back({names.at(input->name), signature.inputs.size()});
  for (const Output& output : step.outputs())
    signature.outputs.push_back({names.try_emplace(output.name, "logits").first->second, signature.outputs.size()});
  return signature;
}

}  // namespace

Ints litert_lm_tokens(int64_t rows) {
  // A prompt is padded to a multiple of it, and the padding must fit the cache.
  constexpr int64_t longest = 128, share_of_the_cache = 8;
  return {1, std::min(std::clamp<int64_t>(rows / share_of_the_cache, 2, longest), rows)};
}

bool adopt_litert_lm_ports(Model& model, PassContext& context) {
  if (std::ranges::count(model.signatures, "decode", &Signature::key) > 0) return false;
  return in_context("target " + context.target().name, [&] {
    const States states = states_of(model);
    const std::map<int64_t, size_t> steps = decoder_steps(model);
    require<Unsupported>(!steps.empty(), "it runs only decoders with a cache of fixed size: add --kv_cache");
    require<Unsupported>(steps.size() == model.graphs.size(), "it runs no encoder, nor any other graph but steps");
    require<Unsupported>(steps.contains(1) && steps.size() > 1,
                         "it needs a step of one token and one for prompts, such as --tokens 1,32");
    model.signatures.clear();
    for (const auto& [tokens, graph] : steps) {
      Graph& step = model.graphs[graph];
      require_drivable(step, states);
      give_whole_caches(step, states, tokens);
      take_position_of_each_token(step, states.position, tokens);
      model.signatures.push_back(litert_lm_signature(step, graph, states, tokens));
    }
    return true;
  });
}

}  // namespace circlet
