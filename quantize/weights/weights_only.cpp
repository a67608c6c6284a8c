#include "quantize/weights/weights_only.h"

#include <algorithm>
#include <cmath>

#include "compare/metrics/signal_to_noise.h"
#include "interpreter/fast/thread_pool.h"
#include "interpreter/quantization.h"
#include "ir/build/op_builders.h"
#include "ir/build/quantized.h"
#include "ir/types/packing.h"
#include "passes/quantization/quantization.h"
#include "quantize/scheme.h"
#include "target/legality.h"

namespace circlet::quantizer {
namespace {

/// Smaller constants save too little to be worth any error.
constexpr int64_t min_weights = 1024;

bool is_large_constant(const Value* value) {
  return value && value->constant && value->type.dtype == DType::F32 && value->is_modeled() &&
         value->constant->size() >= min_weights;
}

bool is_table_lookup(const Node& node) {
  return node.op == Op::Gather && node.attributes[attr::axis] == 0 && node.inputs[0]->type.shape.rank() == 2;
}

/// Whether no other layer lies between it and the model's first output, so that nothing averages its error out.
bool is_output_layer(const Node& layer, const Graph& graph) {
  const Value* value = graph.outputs()[0].value;
  while (value->producer && value->producer != &layer && value->producer->is_pure() &&
         !weights_spec(value->producer->op) && !value->producer->inputs.empty())
    value = value->producer->inputs[0];
  return value->producer == &layer;
}

/// One constant in one format. All graphs of a model share it.
struct StoredWeights {
  Constant source;
  std::string name;
  WeightFormat format;
  int64_t axis;
  const InputMoments* moments;
  std::shared_ptr<const Quantization> parameters = {};
  std::optional<Constant> codes = {};
  SignalToNoise ratio = {};

  void round();
};

/// Of rounding to nearest. Of many rows it takes the first, since a copy of them all would double the memory.
SignalToNoise rounding_ratio(const Tensor& weights, Quantization parameters, DType dtype) {
  constexpr int64_t max_elements = 1 << 20;
  Ints extents = weights.extents();
  extents[0] = std::min(extents[0], max_elements * extents[0] / weights.size() + 1);
  const Tensor rows = Tensor::copy_of(DType::F32, extents, weights.bytes().first(product(extents) * sizeof(float)));
  if (parameters.axis == 0 || parameters.block_size > 0) {
    parameters.scales.resize(parameters.scales.size() * extents[0] / weights.extents()[0]);
    parameters.zero_points = {0};
  }
  SignalToNoise ratio;
  ratio.add(rows, dequantize(quantize(rows, parameters, dtype), parameters, DType::F32));
  return ratio;
}

void StoredWeights::round() {
  const Tensor weights = source.load();
  if (format.dtype == DType::F16) return ratio.add(weights, weights.converted(DType::F16));
  parameters =
      shared(weight_parameters(weights, axis, format, moments ? moments->mean_squares() : std::vector<float>()));
  ratio = rounding_ratio(weights, *parameters, format.dtype);
  if (moments) {
    codes = rounded_with_feedback(weights, *parameters, format, *moments, false);
  } else {
    codes = Constant(
        format.dtype, source.extents(),
        [source = source, parameters = parameters, dtype = format.dtype] {
          return quantize(source.load(), *parameters, dtype);
        },
        source.steps() + 1);
  }
}

class WeightQuantizer {
 public:
  WeightQuantizer(const Target& target, DType requested) : target_(target), requested_(requested) {}

  void calibrate(const Model& model, Samples& samples) {
    observer_.emplace(model.main(), samples.threads());
    samples.run(model, "calibrating",
                [&](const Value& value, const Tensor& tensor) { observer_->observe(value, tensor); });
    for (const Node* node : model.main().nodes()) {
      if (const InputMoments* moments = observer_->of(*node))
        moments_.emplace(node->inputs[1]->constant->identity(), moments);
    }
  }

  void plan(Graph& graph) {
    for (const Node* node : graph.nodes()) {
      for (size_t i = 0; node->is_pure() && i < node->inputs.size(); ++i) {
        if (!is_large_constant(node->inputs[i])) continue;
        const Constant& constant = *node->inputs[i]->constant;
        const std::optional<WeightFormat> format = format_for(graph, *node, i);
        if (!format) {
          left_[constant.identity()] = constant.byte_size();
          continue;
        }
        const bool is_layer = role_of(node->op, i) == OperandRole::Weights;
        const auto [entry, is_new] = positions_.try_emplace(
            fmt::format("{} {} {}", constant.identity(), format->dtype, static_cast<int>(format->granularity)),
            stored_.size());
        if (is_new)
          stored_.push_back({constant, node->inputs[i]->name, *format,
                             is_layer ? weights_spec(node->op)->output_axis : 0,
                             is_layer ? moments_[constant.identity()] : nullptr});
        edits_.push_back({&graph, {node, i}, entry->second});
      }
    }
  }

  void apply(int threads, const Host& host) {
    require<Unsupported>(!stored_.empty() || left_.empty(),
                         "--weights: target {} runs none of the model's layers on weights of {}", target_.name,
                         requested_);
    {
      Progress progress(host, "rounding weights", stored_.size());
      fast::ThreadPool pool(threads);
      for (size_t first = 0; first < stored_.size(); first += threads) {
        const size_t count = std::min<size_t>(threads, stored_.size() - first);
        pool.for_each(
            count, [&](size_t i) { in_context(quote(stored_[first + i].name), [&] { stored_[first + i].round(); }); });
        progress.advance(count);
      }
    }
    for (const auto& [graph, use, position] : edits_) use_stored(*graph, use, stored_[position]);
  }

  Remarks notices() const {
    if (stored_.empty()) return {{Remark::Kind::Notice, {}, "--weights found no float weights"}};
    std::map<std::string, double> counts;
    for (const StoredWeights& each : stored_)
      counts[to_string(each.format.dtype)] += static_cast<double>(each.source.size());
    std::string kinds;
    for (const auto& [dtype, count] : counts)
      kinds += fmt::format("{}{:.3g} million to {}", kinds.empty() ? "" : " and ", count / 1e6, dtype);
    const StoredWeights& worst =
        *std::ranges::min_element(stored_, {}, [](const StoredWeights& each) { return each.ratio.decibels(); });
    Remarks remarks{
        {Remark::Kind::Notice,
         {},
         fmt::format("--weights rounded {}. The worst, {}, has an SQNR of {:.1f} dB: value-test measures the outputs",
                     kinds, quote(worst.name), worst.ratio.decibels())}};
    double left = 0;
    for (const auto& [identity, bytes] : left_) left += static_cast<double>(bytes);
    if (left > 0)
      remarks.push_back({Remark::Kind::Notice,
                         {},
                         fmt::format("{} constants with {:.2f} MB stay float32, since they are no weights or the "
                                     "target has no such kernel for them",
                                     left_.size(), left / 1e6)});
    return remarks;
  }

 private:
  struct Edit {
    Graph* graph;
    Use use;
    size_t position;
  };

  std::optional<WeightFormat> format_for(const Graph& graph, const Node& node, size_t operand) const {
    using Granularity::Block, Granularity::Channel;
    if (requested_ == DType::F16) {
      constexpr float largest_half = 65504;
      const Tensor values = node.inputs[operand]->constant->load();
      const bool fits = std::ranges::none_of(values.as<float>(),
                                             [](float x) { return std::isfinite(x) && std::abs(x) > largest_half; });
      return fits ? std::optional(WeightFormat{DType::F16, Granularity::Tensor}) : std::nullopt;
    }
    const bool is_table = operand == 0 && is_table_lookup(node);
    if (!is_table && (role_of(node.op, operand) != OperandRole::Weights || node.op == Op::TransposeConv))
      return std::nullopt;
    const bool takes_4_bits = requested_ == DType::I4 && !(observer_ && is_output_layer(node, graph));
    for (const WeightFormat& format : std::initializer_list<WeightFormat>{{DType::Q4_0, Block},
                                                                          {DType::I4, Block},
                                                                          {DType::I4, Channel},
                                                                          {DType::Q8_0, Block},
                                                                          {DType::I8, Channel}}) {
      if (bit_width(format.dtype) == 4 && !takes_4_bits) continue;
      if (format.granularity == Block && node.inputs[operand]->constant->extents().back() % ggml_block_size != 0)
        continue;
      if ((!is_table || is_ggml(format.dtype)) && takes_weights(target_, node, operand, format)) return format;
    }
    return is_table && byte_table_type() ? std::optional(WeightFormat{DType::I8, Channel}) : std::nullopt;
  }

  /// The type in which the target gathers and dequantizes bytes.
  std::optional<DType> byte_table_type() const {
    for (const DType dtype : {DType::I8, DType::U8}) {
      const auto takes = [&](Op op) { return target_.row(op) && target_.row(op)->types.has({dtype, {}, shared({})}); };
      if (takes(Op::Gather) && takes(Op::Dequantize)) return dtype;
    }
    return std::nullopt;
  }

  /// No runtime gathers from a table with a scale for each row, so the scales are gathered too.
  Expr scaled_rows(const StoredWeights& stored, Expr indices) const {
    Builder& builder = indices.builder();
    const Quantization unit{{1}, {byte_table_type() == DType::U8 ? 128 : 0}};
    const auto make = [unit, codes = *stored.codes, dtype = *byte_table_type()] {
      return dtype == DType::I8 ? codes.load() : quantize(codes.load().converted(DType::F32), unit, dtype);
    };
    const Constant bytes(*byte_table_type(), stored.source.extents(), make, 1, "bytes " + stored.source.identity());
    const Expr scales =
        builder.constant(Tensor::of({std::ssize(stored.parameters->scales), 1}, stored.parameters->scales));
    return dequantized(gather(builder.constant(bytes, shared(unit)), indices, 0)) * gather(scales, indices, 0);
  }

  void use_stored(Graph& graph, const Use& use, const StoredWeights& stored) const {
    const Node& node = *use.node;
    Builder builder(graph, nullptr);
    builder.set_scope(stored.name, node.origins);
    if (stored.format.dtype == DType::F16) {
      const Value* wide = node.inputs[use.operand];
      if (wide->constant) graph.replace(wide, stored_as_halves(builder(wide)).value());
      return;
    }
    if (node.op == Op::Gather && !is_ggml(stored.format.dtype)) {
      graph.replace(node.output(), scaled_rows(stored, builder(node.inputs[1])).value());
      return graph.erase(&node);
    }
    const Value* codes = builder.constant(*stored.codes, stored.parameters).value();
    graph.rename(codes, stored.name);
    graph.set_input(&node, use.operand, codes);
    if (node.op == Op::Gather) graph.set_input(&node, 1, cast(builder(node.inputs[1]), DType::I32).value());
  }

  const Target& target_;
  DType requested_;
  std::optional<MomentsObserver> observer_;
  // These maps go by the identity of a constant.
  std::map<std::string, const InputMoments*> moments_;
  std::map<std::string, size_t> positions_;
  std::map<std::string, int64_t> left_;
  std::vector<StoredWeights> stored_;
  std::vector<Edit> edits_;
};

}  // namespace

void quantize_weights(Model& model, PassContext& context, Samples* samples, const Host& host) {
  const DType requested = *dtype_of_option(context.options().weights);
  require<Unsupported>(requested != DType::F16 || reads_half_weights(context.target()),
                       "--weights: target {} reads no float16 weights: use int8", context.target().name);
  WeightQuantizer quantizer(context.target(), requested);
  if (samples && requested != DType::F16)
    quantizer.calibrate(context.dynamic_decoder ? *context.dynamic_decoder : model, *samples);
  for (Graph& graph : model.graphs) quantizer.plan(graph);
  quantizer.apply(samples ? samples->threads() : 1, host);
  context.remarks = concatenated(std::move(context.remarks), quantizer.notices());
}

}  // namespace circlet::quantizer
