#include "passes/engine/pass.h"

#include "passes/quantize/state.h"
#include "quantize/kernels.h"

namespace circlet {

PassContext::PassContext(PipelineOptions options, Host host)
    : quantization(std::make_shared<QuantizationState>()), options_(std::move(options)), host_(std::move(host)) {
  quantizer::Recipe& recipe = quantization->recipe;
  if (options_.max_int16_share) recipe.precision.max_int16_share = *options_.max_int16_share;
  if (options_.max_int8_share) recipe.weights.max_int8_share = *options_.max_int8_share;
  if (options_.min_sqnr) recipe.verdict.floor = *options_.min_sqnr;
  if (options_.target) target_ = options_.quantize ? before_quantization(*options_.target) : *options_.target;
  if (target_ && options_.quantize && options_.weights)
    target_ = quantizer::with_weights_of(*target_, *options_.quantize, *options_.weights);
  if (options_.O0 && target_ && target_->takes_unoptimized_erf)
    target_->operators[Op::Erf] = {TypeSet::plain(DType::F32)};
}

void PassContext::restart(PipelineOptions options) {
  const std::shared_ptr<QuantizationState> state = quantization;
  *this = PassContext(std::move(options), host_);
  *state = std::move(*std::exchange(quantization, state));
}

const Target& PassContext::target() const {
  require<UsageError>(has_target(), "it needs a --target");
  return *target_;
}

}  // namespace circlet
