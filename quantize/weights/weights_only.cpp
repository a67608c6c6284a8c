#include "quantize/weights/weights_only.h"

#include <algorithm>
#include <cmath>

#include "compare/metrics/signal_to_noise.h"
#include "interpreter/fast/thread_pool.h"
#include "interpreter/quantization.h"
#include "ir/types/packing.h"
#include "quantize/weights/rounding.h"
#include "target/legality.h"

namespace circlet::quantizer {
namespace {

bool is_table_lookup(const Node& node) {
  return node.op == Op::Gather && node.attributes[attr::axis] == 0 && node.inputs[0]->type.shape.rank() == 2;
}

/// GGML looks up one row of indices, and a constant shape can bring back only one dynamic dimension.
bool has_flat_form(const Node& lookup) {
  return std::ranges::count(lookup.inputs[1]->type.shape, false, &Dim::is_static) <= 1;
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

  void round(const Recipe& recipe);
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

void StoredWeights::round(const Recipe& recipe) {
  const Tensor weights = source.load();
  if (format.dtype == DType::F16) return ratio.add(weights, weights.converted(DType::F16));
  parameters = shared(
      weight_parameters(weights, axis, format, recipe, moments ? moments->mean_squares() : std::vector<float>()));
  ratio = rounding_ratio(weights, *parameters, format.dtype);
  if (moments) {
    codes = rounded_with_feedback(weights, *parameters, format, *moments, false, recipe);
  } else {
    codes = Constant(
        format.dtype, source.extents(),
        [source = source, parameters = parameters, dtype = format.dtype] {
          return quantize(source.load(), *parameters, dtype);
        },
        source.steps() + 1);
  }
}

/// The same values in uint8.
Encoding unsigned_table(const Encoding& table) {
  const auto make = [codes = *table.codes] {
    return quantize(codes.load().converted(DType::F32), {{1}, {128}}, DType::U8);
  };
  const Constant codes(DType::U8, table.codes->extents(), make, 1, "unsigned " + table.codes->identity());
  return {with_other_sign(table.type), codes, table.name};
}

class WeightSolver {
 public:
  WeightSolver(DType requested, const WeightMoments& moments, const Target& target, const Recipe& recipe)
      : requested_(requested), moments_(moments), target_(target), recipe_(recipe) {}

  void choose_formats(const Graph& graph) {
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
          stored_.push_back(
              {constant, node->inputs[i]->name, *format, is_layer ? weights_spec(node->op)->output_axis : 0,
               is_layer && moments_.contains(constant.identity()) ? moments_.at(constant.identity()) : nullptr});
        uses_.emplace_back(Use{node, i}, entry->second);
      }
    }
  }

  Plan rounded(const Host& host) {
    require<Unsupported>(!stored_.empty() || left_.empty(),
                         "--weights: target {} runs none of the model's layers on weights of {}", target_.name,
                         requested_);
    Progress progress(host, "rounding weights", stored_.size());
    fast::ThreadPool threads(moments_.empty() ? 1 : all_cores());
    for (size_t first = 0; first < stored_.size(); first += threads.size()) {
      const size_t count = std::min<size_t>(threads.size(), stored_.size() - first);
      threads.for_each(count, [&](size_t i) {
        in_context(quote(stored_[first + i].name), [&] { stored_[first + i].round(recipe_); });
      });
      progress.advance(count);
    }
    Plan plan;
    for (const auto& [use, position] : uses_) {
      const StoredWeights& stored = stored_[position];
      std::vector<Encoding>& operands =
          plan.operators.try_emplace(use.node->output()->name, *use.node).first->second.operands;
      operands[use.operand] = {{stored.format.dtype, {}, stored.parameters}, stored.codes, stored.name};
      if (use.node->op != Op::Gather || stored.format.dtype == DType::F16) continue;
      if (is_ggml(stored.format.dtype)) operands[1].type = {DType::I32};
      if (!is_ggml(stored.format.dtype) && byte_table_type() == DType::U8) operands[0] = unsigned_table(operands[0]);
    }
    return plan;
  }

  std::vector<std::string> notices() const {
    if (stored_.empty()) return {"--weights found no float weights"};
    std::map<std::string, double> counts;
    for (const StoredWeights& each : stored_)
      counts[to_string(each.format.dtype)] += static_cast<double>(each.source.size());
    std::string kinds;
    for (const auto& [dtype, count] : counts)
      kinds += fmt::format("{}{:.3g} million to {}", kinds.empty() ? "" : " and ", count / 1e6, dtype);
    const StoredWeights& worst =
        *std::ranges::min_element(stored_, {}, [](const StoredWeights& each) { return each.ratio.decibels(); });
    std::vector notices{
        fmt::format("--weights rounded {}. The worst, {}, has an SQNR of {:.1f} dB: value-test measures the outputs",
                    kinds, quote(worst.name), worst.ratio.decibels())};
    double left = 0;
    for (const auto& [identity, bytes] : left_) left += static_cast<double>(bytes);
    if (left > 0)
      notices.push_back(
          fmt::format("{} constants with {:.2f} MB stay float32, since they are no weights or the "
                      "target has no such kernel for them",
                      left_.size(), left / 1e6));
    return notices;
  }

 private:
  bool is_large_constant(const Value* value) const {
    return value && value->constant && value->type.dtype == DType::F32 && value->is_modeled() &&
           value->constant->size() >= recipe_.weights.min_elements;
  }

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
    const bool takes_4_bits = requested_ == DType::I4 && (moments_.empty() || !is_output_layer(node, graph));
    for (const WeightFormat& format : std::initializer_list<WeightFormat>{{DType::Q4_0, Block},
                                                                          {DType::I4, Block},
                                                                          {DType::I4, Channel},
                                                                          {DType::Q8_0, Block},
                                                                          {DType::I8, Channel}}) {
      if (bit_width(format.dtype) == 4 && !takes_4_bits) continue;
      if (format.granularity == Block && node.inputs[operand]->constant->extents().back() % ggml_block_size != 0)
        continue;
      if ((!is_table || (is_ggml(format.dtype) && has_flat_form(node))) &&
          takes_weights(target_, node, operand, format))
        return format;
    }
    return is_table && byte_table_type() ? std::optional(WeightFormat{DType::I8, Channel}) : std::nullopt;
  }

  /// The type in which the target gathers and dequantizes bytes.
  std::optional<DType> byte_table_type() const {
    for (const DType dtype : {DType::I8, DType::U8}) {
      if (target_.takes_quantized(Op::Gather, dtype) && target_.takes_quantized(Op::Dequantize, dtype)) return dtype;
    }
    return std::nullopt;
  }

  DType requested_;
  const WeightMoments& moments_;
  const Target& target_;
  const Recipe& recipe_;
  // These maps go by the identity of a constant.
  std::map<std::string, size_t> positions_;
  std::map<std::string, int64_t> left_;
  std::vector<StoredWeights> stored_;
  /// Each with its position in `stored_`.
  std::vector<std::pair<Use, size_t>> uses_;
};

}  // namespace

WeightMoments moments_by_weights(const Graph& observed, const Statistics& statistics) {
  WeightMoments found;
  for (const Node* node : observed.nodes()) {
    if (const InputMoments* moments = weights_spec(node->op) ? statistics.moments_of(*node) : nullptr)
      found.emplace(node->inputs[1]->constant->identity(), moments);
  }
  return found;
}

WeightsPlan solve_weights(const Model& model, DType requested, const WeightMoments& moments, const Target& target,
                          const Recipe& recipe, const Host& host) {
  require<Unsupported>(requested != DType::F16 || reads_half_weights(target),
                       "--weights: target {} reads no float16 weights: use int8", target.name);
  WeightSolver solver(requested, moments, target, recipe);
  for (const Graph& graph : model.graphs) solver.choose_formats(graph);
  return {solver.rounded(host), solver.notices()};
}

}  // namespace circlet::quantizer
