#include "quantize/weights/weights_only.h"

#include <algorithm>
#include <cmath>

#include "compare/metrics/signal_to_noise.h"
#include "interpreter/fast/thread_pool.h"
#include "interpreter/quantization.h"
#include "ir/types/packing.h"
#include "quantize/weights/readers.h"
#include "quantize/weights/rounding.h"
#include "target/legality.h"

namespace circlet::quantizer {
namespace {

/// GGML looks up one row of indices, and a constant shape can bring back only one dynamic dimension.
bool has_flat_form(const Node& lookup) {
  return std::ranges::count(lookup.inputs[1]->type.shape, false, &Dim::is_static) <= 1;
}

/// By preference.
constexpr auto integer_formats = std::to_array<WeightFormat>({{DType::Q4_0, Granularity::Block},
                                                              {DType::I4, Granularity::Block},
                                                              {DType::I4, Granularity::Channel},
                                                              {DType::Q8_0, Granularity::Block},
                                                              {DType::I8, Granularity::Channel}});
/// A bit for each of them.
using FormatSet = unsigned;

std::optional<WeightFormat> first_format(FormatSet formats, int64_t least_bits) {
  for (size_t i = 0; i < integer_formats.size(); ++i) {
    if ((formats >> i & 1) != 0 && bit_width(integer_formats[i].dtype) >= least_bits) return integer_formats[i];
  }
  return std::nullopt;
}

/// One constant in one format. All graphs of a model share it.
struct StoredWeights {
  Constant source;
  std::string name;
  std::vector<SharedWeights::Reader> readers;
  WeightFormat format;
  /// What it would have with 8 bits in place of 4.
  std::optional<WeightFormat> wider;
  int64_t axis = 0;
  const InputMoments* moments = nullptr;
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
  WeightSolver(DType requested, const WeightMoments& moments, const Target& target, const Recipe& recipe,
               const Host& host)
      : requested_(requested), moments_(moments), target_(target), recipe_(recipe), host_(host) {}

  void choose_formats(const Model& model) {
    std::vector<const Graph*> graphs;
    for (const Graph& graph : model.graphs) graphs.push_back(&graph);
    for (const SharedWeights& weights : shared_weights(graphs, recipe_.weights.min_elements))
      requested_ == DType::F16 ? choose_halves(weights) : choose_integers(weights);
    require<Unsupported>(!stored_.empty() || left_.empty(),
                         "--weights: target {} runs none of the model's layers on weights of {}", target_.name,
                         requested_);
  }

  /// Those that have not been rounded in their present format.
  void round() {
    std::vector<StoredWeights*> waiting;
    for (StoredWeights& each : stored_) {
      if (!each.parameters) waiting.push_back(&each);
    }
    Progress progress(host_, "rounding weights", waiting.size());
    fast::ThreadPool threads(moments_.empty() ? 1 : all_cores());
    for (size_t first = 0; first < waiting.size(); first += threads.size()) {
      const size_t count = std::min<size_t>(threads.size(), waiting.size() - first);
      threads.for_each(count, [&](size_t i) {
        in_context(quote(waiting[first + i]->name), [&] { waiting[first + i]->round(recipe_); });
      });
      progress.advance(count);
    }
  }

  /// Gives 8 bits to the constants that add the most noise for their size, while the share lasts. They leave 1/256 of
  /// it, so noise is all that they are ranked by.
  void widen_noisiest(const decltype(WeightEvidence::noise_of)& noise_of) {
    std::vector<std::pair<double, StoredWeights*>> ranking;
    double room = 0;
    Progress progress(host_, "choosing precisions", stored_.size());
    for (StoredWeights& each : stored_) {
      const auto size = static_cast<double>(each.source.size());
      room += size * (recipe_.weights.max_int8_share - (bit_width(each.format.dtype) == 4 ? 0 : 1));
      if (each.wider) {
        const double noise = noise_of(each.source, dequantize(each.codes->load(), *each.parameters, DType::F32));
        if (noise > recipe_.weights.negligible_noise) ranking.emplace_back(-noise / size, &each);
      }
      progress.advance();
    }
    std::ranges::sort(ranking);
    for (const auto& [rank, each] : ranking) {
      if (static_cast<double>(each->source.size()) > room) continue;
      room -= static_cast<double>(each->source.size());
      each->format = *each->wider;
      each->parameters = nullptr;
      // Error feedback would gain what nobody could measure.
      each->moments = nullptr;
    }
  }

  Plan plan() const {
    Plan plan;
    for (const StoredWeights& stored : stored_) {
      for (const auto& [graph, node, operand] : stored.readers) {
        std::vector<Encoding>& operands =
            plan.operators.try_emplace(node->output()->name, *node).first->second.operands;
        operands[operand] = {{stored.format.dtype, {}, stored.parameters}, stored.codes, stored.name};
        if (node->op != Op::Gather || stored.format.dtype == DType::F16) continue;
        if (is_ggml(stored.format.dtype)) operands[1].type = {DType::I32};
        if (is_unsigned_table(stored.format)) operands[0] = unsigned_table(operands[0]);
      }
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
    for (const int64_t bytes : left_) left += static_cast<double>(bytes);
    if (left > 0)
      notices.push_back(
          fmt::format("{} constants with {:.2f} MB stay float32, since they are no weights or the "
                      "target has no such kernel for them",
                      left_.size(), left / 1e6));
    return notices;
  }

 private:
  void choose_halves(const SharedWeights& weights) {
    constexpr float largest_half = 65504;
    const Tensor values = weights.constant.load();
    if (std::ranges::any_of(values.as<float>(), [](float x) { return std::isfinite(x) && std::abs(x) > largest_half; }))
      return left_.push_back(weights.constant.byte_size());
    stored_.push_back({weights.constant, weights.name, weights.readers, {DType::F16, Granularity::Tensor}, {}});
  }

  /// If all readers take some format, as the lookup and the output layer of a tied table may, it is stored once.
  void choose_integers(const SharedWeights& weights) {
    const bool is_multiplied = std::ranges::any_of(weights.readers, &SharedWeights::Reader::is_layer);
    const int64_t bits = bit_width(requested_);
    std::map<FormatSet, std::vector<SharedWeights::Reader>> by_formats;
    for (const SharedWeights::Reader& reader : weights.readers) {
      const FormatSet formats = formats_for(reader, weights.constant, is_multiplied);
      by_formats[first_format(formats, bits) ? formats : 0].push_back(reader);
    }
    if (by_formats.erase(0) > 0 && weights.constant.extents().size() > 1) left_.push_back(weights.constant.byte_size());
    FormatSet common = ~0U;
    std::vector<SharedWeights::Reader> all;
    for (const auto& [formats, readers] : by_formats) {
      common &= formats;
      all.insert(all.end(), readers.begin(), readers.end());
    }
    const std::optional<WeightFormat> for_all = by_formats.empty() ? std::nullopt : first_format(common, bits);
    if (for_all && !is_unsigned_table(*for_all)) by_formats = {{common, all}};

    for (const auto& [formats, readers] : by_formats) {
      const WeightFormat format = *first_format(formats, bits);
      StoredWeights& stored =
          stored_.emplace_back(weights.constant, weights.name, readers, format,
                               bit_width(format.dtype) == 4 ? first_format(formats, 8) : std::nullopt);
      const auto layer = std::ranges::find_if(readers, &SharedWeights::Reader::is_layer);
      if (layer == readers.end()) continue;
      stored.axis = weights_spec(layer->node->op)->output_axis;
      if (const auto found = moments_.find(weights.constant.identity()); found != moments_.end())
        stored.moments = found->second.get();
    }
  }

  FormatSet formats_for(const SharedWeights::Reader& reader, const Constant& weights, bool is_multiplied) const {
    const auto takes = [&](const WeightFormat& format) {
      if (format.granularity == Granularity::Block && weights.extents().back() % ggml_block_size != 0) return false;
      const bool has_kernel = takes_weights(target_, *reader.node, reader.operand, format);
      if (!reader.is_lookup()) return reader.is_layer() && reader.node->op != Op::TransposeConv && has_kernel;
      if (!is_ggml(format.dtype)) return format.dtype == DType::I8 && byte_table_type();
      // The legalizer can read the blocks of Q8_0 as bytes, which is worth it only to save a copy.
      return has_flat_form(*reader.node) &&
             (has_kernel || (format.dtype == DType::Q8_0 && is_multiplied && byte_table_type() == DType::U8));
    };
    FormatSet formats = 0;
    for (size_t i = 0; i < integer_formats.size(); ++i) formats |= takes(integer_formats[i]) ? 1U << i : 0;
    return formats;
  }

  /// Whether a lookup needs a copy of weights in that format.
  bool is_unsigned_table(const WeightFormat& format) const {
    return format.dtype == DType::I8 && byte_table_type() == DType::U8;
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
  const Host& host_;
  std::vector<StoredWeights> stored_;
  /// The bytes of each constant that some reader needs in float32, but for vectors.
  std::vector<int64_t> left_;
};

}  // namespace

WeightMoments moments_by_weights(const Graph& observed, const Statistics& statistics) {
  WeightMoments found;
  for (const Node* node : observed.nodes()) {
    const auto moments =
        weights_spec(node->op) ? statistics.moments.find(node->output()->name) : statistics.moments.end();
    if (moments != statistics.moments.end()) found.emplace(node->inputs[1]->constant->identity(), moments->second);
  }
  return found;
}

WeightsPlan solve_weights(const Model& model, DType requested, const WeightEvidence& evidence, const Target& target,
                          const Recipe& recipe, const Host& host) {
  require<Unsupported>(requested != DType::F16 || reads_half_weights(target),
                       "--weights: target {} reads no float16 weights: use int8", target.name);
  WeightSolver solver(requested, evidence.moments, target, recipe, host);
  solver.choose_formats(model);
  solver.round();
  if (evidence.noise_of) {
    solver.widen_noisiest(evidence.noise_of);
    solver.round();
  }
  return {solver.plan(), solver.notices()};
}

}  // namespace circlet::quantizer
