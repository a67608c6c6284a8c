#include "passes/decoder/decoder.h"

#include <cfloat>

namespace circlet {
namespace {

Signature signature_of(const Graph& step, size_t index, int64_t tokens) {
  Signature signature{fmt::format("tokens_{}", tokens), index, {}, {}};
  for (const Value* input : step.inputs()) signature.inputs.push_back({input->name, signature.inputs.size()});
  for (const Output& output : step.outputs()) signature.outputs.push_back({output.name, signature.outputs.size()});
  return signature;
}

}  // namespace

bool fix_kv_cache(Model& model, PassContext& context) {
  const PipelineOptions& options = context.options();
  if (!options.kv_cache) fail<UsageError>("pass fix_kv_cache needs --kv_cache");
  context.dynamic_decoder = model.clone();
  const Graph& decoder = context.dynamic_decoder->main();
  model.graphs.clear();
  model.signatures.clear();
  for (const int64_t tokens : options.tokens.empty() ? Ints{1} : options.tokens) {
    Graph step = in_context("--kv_cache", [&] {
      return fixed_step(growing_step(decoder, tokens), *options.kv_cache, options.mask_value.value_or(-FLT_MAX));
    });
    if (const std::vector<const Value*> copied = read_caches_in_place(step); !copied.empty() && model.graphs.empty()) {
      context.notify(
          fmt::format("each step copies {} and {} more caches, since attention does not read them as they are stored",
                      quote(copied[0]->name), copied.size() - 1));
    }
    model.signatures.push_back(signature_of(step, model.graphs.size(), tokens));
    model.graphs.push_back(std::move(step));
  }
  return true;
}

}  // namespace circlet
