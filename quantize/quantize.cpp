#include "quantize/quantize.h"

#include <algorithm>

#include "passes/quantization/quantization.h"
#include "quantize/calibration/samples.h"
#include "quantize/integer_graph.h"
#include "quantize/precision/choice.h"
#include "quantize/precision/layer_config.h"
#include "quantize/rewrites/rewrites.h"
#include "quantize/scheme.h"
#include "quantize/weights/weights_only.h"

namespace circlet {
namespace quantizer {
namespace {

std::vector<const Value*> computed_values(const Graph& graph) {
  std::vector<const Value*> values = graph.inputs();
  for (const Node* node : graph.nodes()) values = concatenated(std::move(values), node->outputs);
  return values;
}

/// Reports and --config go by names.
void make_names_unique(Graph& graph) {
  std::map<std::string, int64_t> counts;
  for (const Value* value : computed_values(graph)) {
    if (const int64_t earlier = counts[value->name]++; earlier > 0)
      graph.rename(value, fmt::format("{}#{}", value->name, earlier));
  }
}

void require_type(const Target& target, DType dtype) {
  require<Unsupported>(dtype != DType::I8 || target.scheme != QuantizationScheme::One,
                       "target {} has ONE's scheme, in which 8 bits are uint8", target.name);
  const auto has_kernel = [&](Op op) { return target.row(op) && target.row(op)->types.has({dtype, {}, shared({})}); };
  require<Unsupported>(has_kernel(Op::Conv2D) || has_kernel(Op::FullyConnected) || has_kernel(Op::Add),
                       "target {} does not compute in {}", target.name, dtype);
}

class Quantizer {
 public:
  Quantizer(Model& model, const PassContext& context, const QuantizeOptions& options, Samples* samples,
            const Host& host)
      : model_(model),
        target_(context.target()),
        requested_(*dtype_of_option(context.options().quantize)),
        options_(options),
        samples_(samples),
        host_(host) {}

  QuantizeResult run(const RecordedRanges& recorded) {
    in_context("--quantize", [&] { require_type(target_, requested_); });
    const Model exact = model_.clone();
    make_finite(graph_);
    make_names_unique(graph_);
    const std::vector<const Node*> original = graph_.nodes();
    for (const Value* value : computed_values(graph_)) {
      if (recorded.contains(value->name))
        statistics_[value] = {.range = RangeObserver(recorded.at(value->name)), .is_given = true};
    }
    calibrate(nullptr);
    choose_precisions();
    if (samples_) strengthen_norms(graph_, target_, statistics_, plan_);
    fit_to_kernels(graph_, target_, statistics_, plan_, narrow_type(), may_widen(), samples_ != nullptr);
    QuantizeResult result{.config = layer_config_text(original, plan_)};

    MomentsObserver moments(graph_, all_cores());
    calibrate(&moments);
    make_names_unique(graph_);
    graph_ = integer_graph(graph_, plan_, ranges(), &moments, target_, all_cores());
    if (samples_) {
      result.error = measure_quantization_error({"the float model", exact}, {"the quantized model", model_},
                                                samples_->probes(), {.threads = all_cores(), .host = host_}, 1);
    }
    return result;
  }

 private:
  DType narrow_type() const {
    if (requested_ != DType::I16) return requested_;
    return target_.scheme == QuantizationScheme::One ? DType::U8 : DType::I8;
  }

  bool may_widen() const {
    const bool converts =
        takes_conversion(target_, narrow_type(), DType::I16) || takes_conversion(target_, DType::I8, DType::I16);
    return requested_ == DType::I16 || (options_.max_int16_share > 0 && converts);
  }

  Ranges ranges() const { return {graph_, statistics_, target_.scheme}; }

  /// The first pass observes all tensors. The second observes those that are new, and the inputs of the layers.
  void calibrate(MomentsObserver* moments) {
    std::vector<TensorStatistics*> observers(graph_.value_count());
    for (const Value* value : computed_values(graph_)) {
      if (samples_ && value->type.dtype == DType::F32 && !(moments && statistics_.contains(value)))
        observers[value->id] = &statistics_[value];
    }
    const auto has_8_bit_weights = target_.scheme == QuantizationScheme::Litert || requested_ != DType::I16;
    if (!samples_) return;
    samples_->run(model_, moments ? "calibrating weights" : "calibrating",
                  [&](const Value& value, const Tensor& tensor) {
                    if (observers[value.id]) observe(value, tensor, *observers[value.id]);
                    if (moments && has_8_bit_weights) moments->observe(value, tensor);
                  });
  }

  void choose_precisions() {
    PrecisionPlan pins = options_.config.empty() ? PrecisionPlan() : read_layer_config(options_.config, graph_, host_);
    std::set<const Node*> pinned;
    for (const Node* node : graph_.nodes()) {
      if (is_float_computation(*node)) plan_.types[node] = requested_;
      if (!pins.types.contains(node) || !plan_.types.contains(node)) continue;
      in_context(options_.config + ": " + describe(*node), [&] { require_type(target_, pins.of(node)); });
      pinned.insert(node);
    }
    const bool mixes = samples_ && requested_ != DType::I16 && may_widen() &&
                       !is_accurate_enough(graph_, plan_, sensitivity_with(ranges()));
    if (mixes) equalize_channels(graph_, ranges(), statistics_, plan_);
    for (const Node* node : pinned) plan_.types[node] = pins.of(node);
    plan_.coarse_layers = pins.coarse_layers;
    if (mixes)
      widen_where_needed(graph_, plan_, pinned, target_, options_.max_int16_share, sensitivity_with(ranges()), host_);
  }

  Sensitivity sensitivity_with(const Ranges& ranges) const {
    return {model_, ranges, requested_, samples_->probes(), all_cores()};
  }

  Model& model_;
  Graph& graph_ = model_.main();
  const Target& target_;
  DType requested_;
  const QuantizeOptions& options_;
  /// Null if all ranges are recorded.
  Samples* samples_;
  const Host& host_;
  Statistics statistics_;
  PrecisionPlan plan_;
};

}  // namespace
}  // namespace quantizer

QuantizeResult quantize_model(Model& model, PassContext& context, const QuantizeOptions& options,
                              const RecordedRanges& recorded, const Host& host) {
  quantizer::Samples data(options.samples ? options.samples : samples_at(options.calibration, host), all_cores(), host);
  quantizer::Samples* const samples = options.calibration.empty() && !options.samples ? nullptr : &data;
  if (context.options().quantize.empty()) {
    quantizer::quantize_weights(model, context, samples, host);
    return {};
  }
  require<Unsupported>(std::ranges::none_of(model.main().nodes(), &Node::is_quantized),
                       "--quantize: the model is quantized already: give the float one");
  return quantizer::Quantizer(model, context, options, samples, host).run(recorded);
}

}  // namespace circlet
