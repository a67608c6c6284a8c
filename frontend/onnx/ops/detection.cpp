// What detectors do with boxes.
#include <array>
#include <cmath>

#include "frontend/onnx/builders/control_flow.h"
#include "frontend/onnx/builders/dims.h"
#include "frontend/onnx/builders/indices.h"
#include "frontend/onnx/builders/sliding.h"
#include "frontend/onnx/lowering.h"
#include "frontend/onnx/scope.h"

namespace circlet::from_onnx {
namespace {

/// One of the two pixels between which each sample lies along an axis.
struct Tap {
  Expr index, weight;
};

/// A sample that lies more than a pixel outside has no weight.
std::array<Tap, 2> taps_around(Expr at, Expr size) {
  const Expr last = cast(size - 1, at.dtype()), after_start = at >= -1;
  const Expr inside = cast(after_start & (at <= last + 1), at.dtype());
  const Expr clamped = minimum(maximum(at, 0), last), low = floor(clamped), share = (clamped - low) * inside;
  return {{{low, inside - share}, {minimum(low + 1, last), share}}};
}

/// The weight of each pixel along an axis in each bin of each region, [regions, bins, pixels], if a bin is sampled
/// about once for each pixel that it spans. Samples then lie over half a pixel apart, so a few of them reach a pixel.
Expr adaptive_weights(Expr start, Expr extent, int64_t bins, Expr size) {
  constexpr int64_t nearby_samples = 6;
  const auto counting = [](Expr end) { return cast(count_to(end), DType::F32); };
  Builder& builder = start.builder();
  const Expr width = unsqueeze(extent / static_cast<double>(bins), {2, 3}), count = apply(Op::Ceil, width);
  const Expr step = maximum(width / maximum(count, 1), 1e-6), pixel = unsqueeze(counting(size), {1});
  const Expr origin = unsqueeze(start, {2, 3}) + width * unsqueeze(counting(builder.ints({bins})), {1, 2});
  const Expr sample = maximum(floor((pixel - 1 - origin) / step - 0.5), 0) + counting(builder.ints({nearby_samples}));
  const Expr at = origin + (sample + 0.5) * step, last = cast(size - 1, DType::F32);
  const Expr counts = (sample < count) & (at >= -1) & (at <= last + 1);
  const Expr weight = relu(1 - abs(minimum(maximum(at, 0), last) - pixel)) / maximum(count, 1);
  return reduce(Op::Sum, select(counts, weight, 0), {3}, false);
}

/// Averaging bilinear samples is a product with one matrix for the rows and one for the columns.
Expr weighted_regions(Expr x, Expr batch, Expr row_weights, Expr column_weights) {
  const Dim &regions = row_weights.dim(0), &bins = row_weights.dim(1);
  const Expr is_source =
      cast(equal(unsqueeze(cast(batch, DType::I32), {1, 2, 3}), unsqueeze(count_to(dim_of(x, 0)), {1})), DType::F32);
  const Expr weights =
      reshape(is_source * unsqueeze(row_weights, {2}), {regions * bins, x.dim(0) * x.dim(2)}, {x, row_weights});
  const Expr lines =
      matmul(weights, reshape(transpose(x, {0, 2, 1, 3}), {x.dim(0) * x.dim(2), x.dim(1) * x.dim(3)}, {x}));
  const Expr y =
      matmul(reshape(lines, {regions, bins * x.dim(1), x.dim(3)}, {x, row_weights}), column_weights, false, true);
  return transpose(reshape(y, {regions, bins, x.dim(1), y.dim(2)}, {x}), {0, 2, 1, 3});
}

/// Samples each region bilinearly on a grid, and pools the samples of each bin.
Expr lower_roi_align(Call& call) {
  const Expr x = call.input(0), boxes = call.input(1) * call.number("spatial_scale", 1);
  require(x.rank() == 4 && may_equal(boxes.shape(), {Dim::unknown(), 4}), "boxes {} do not fit the input {}",
          boxes.shape(), x.shape());
  const int64_t samples = call.integer("sampling_ratio", 0);
  const bool half_pixel = call.opset() >= 16 && call.choice("coordinate_transformation_mode",
                                                            {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const std::vector<Expr> edges = split(half_pixel ? boxes - 0.5 : boxes, 1, 4);
  const bool averages = call.choice("mode", {"avg", "max"}) == "avg";
  if (samples <= 0) {
    require<Unsupported>(averages, "mode max needs a sampling_ratio above 0");
    const auto weights = [&](int64_t axis, std::string_view bins) {
      const Expr start = edges[3 - axis], extent = edges[5 - axis] - start;
      return adaptive_weights(start, half_pixel ? extent : maximum(extent, 1), call.integer(bins, 1), dim_of(x, axis));
    };
    const Expr rows = weights(2, "output_height");
    return weighted_regions(x, call.input(2), rows, weights(3, "output_width"));
  }
  const auto along = [&](int64_t axis, std::string_view bins) {
    const Expr start = edges[3 - axis], extent = edges[5 - axis] - start;
    const int64_t count = (Dim(call.integer(bins, 1)) * samples).value();
    const Expr fractions = (cast(count_to(call.builder().ints({count})), x.dtype()) + 0.5) / count;
    const Expr at = start + (half_pixel ? extent : maximum(extent, 1)) * fractions;
    return taps_around(unsqueeze(at, {4 - axis}), dim_of(x, axis));
  };
  const Expr image = to_image(x), batch = unsqueeze(call.input(2), {1, 2});
  const auto rows = along(2, "output_height"), columns = along(3, "output_width");
  std::vector<Expr> corners;
  for (const Tap& row : rows) {
    for (const Tap& column : columns) {
      const Expr pixels = gather_at(image, {batch, row.index, column.index});
      corners.push_back(pixels * unsqueeze(row.weight * column.weight, {3}));
    }
  }
  // ONNX's maximum runs over the weighted corners, and not over the samples that they add up to.
  const Attributes bin{attr::padding(Padding::Valid), attr::stride_h(samples), attr::stride_w(samples),
                       attr::filter_height(samples), attr::filter_width(samples)};
  const Expr grid = combine(averages ? Op::Add : Op::Maximum, corners);
  return from_image(apply(averages ? Op::AveragePool2D : Op::MaxPool2D, grid, bin), 4);
}

Expr corners_of(Expr centred) {
  const Expr centre = slice(centred, -1, 0, 2), half = slice(centred, -1, 2, 4) / 2;
  return concat({centre - half, centre + half}, -1);
}

/// ONNX suppresses above the threshold, and Circle from the threshold on.
Expr next_above(Expr threshold) {
  constexpr float tiny = std::numeric_limits<float>::min();
  if (!threshold.is_constant()) return maximum(threshold * (1 + 0x1p-23), tiny);
  return threshold.builder().scalar(std::max(std::nextafter(static_cast<float>(threshold.scalar()), 2.0F), tiny));
}

/// The boxes that one class keeps, padded to `most`, and which of those places are filled.
std::vector<Expr> suppress(Expr boxes, Expr scores, Expr most, Expr overlap, Expr least) {
  Builder& builder = boxes.builder();
  // Runtimes break ties in different ways, so each box gets a score of its own.
  const auto [sorted, order] = top_k(scores, dim_of(scores, 0));
  const Expr ranks = cast(dim_of(scores, 0) - positions(scores, 0), DType::F32);
  const std::vector<Expr> kept = builder.add_many(
      Op::NonMaxSuppression, {gather(boxes, order, 0), least ? select(sorted > least, ranks, 0) : ranks,
                              reshape(most, {}), overlap, builder.scalar(0.5)});
  return {gather(order, kept[0], 0), positions(kept[0], 0) < kept[1]};
}

/// For --max_detections: the best `count` of the rows that are found, in their order, and then rows of zeros.
Expr padded_detections(Call& call, Expr rows, Expr is_found, Expr scores, int64_t count) {
  require<UsageError>(count > 0, "--max_detections takes a positive count");
  const int64_t candidates = rows.dim(0).value(), spare = std::max<int64_t>(count - candidates, 0);
  const Expr merits = select(is_found, maximum(scores, -1e38), std::numeric_limits<float>::lowest());
  const Expr best = top_k(merits, call.builder().ints({count - spare})).second;
  const Expr is_missing = cast(~gather(is_found, best, 0), DType::I32);
  const Expr chosen = gather(best, sorting_order(best + is_missing * static_cast<double>(candidates)), 0);
  const Expr is_real = cast(gather(is_found, chosen, 0), DType::I32);
  call.import().detection_counts.push_back({call.output_name() + "_count", sum(is_real, {0}).value()});
  return pad(gather(rows, chosen, 0) * unsqueeze(is_real, {1}), {0, spare, 0, 0});
}

Expr lower_non_max_suppression(Call& call) {
  Builder& builder = call.builder();
  const Expr boxes = call.flag("center_point_box") ? corners_of(call.input(0)) : call.input(0), scores = call.input(1);
  require(scores.rank() == 3 && may_equal(boxes.shape(), {scores.dim(0), scores.dim(2), 4}),
          "boxes {} do not fit scores {}", boxes.shape(), scores.shape());
  const auto number = [&](size_t index) {
    return call.optional_input(index) ? reshape(call.input(index), {}) : Expr();
  };
  const Expr limit = number(2), overlap = next_above(number(3) ? number(3) : builder.scalar(0)), least = number(4);
  const Expr allowed = limit ? maximum(one_dim(saturated(limit)), 0) : builder.ints({0}),
             classes = reshape(dim_of(scores, 1), {});
  // With room for one box at least, no tensor on the way is empty.
  const Expr most = minimum(maximum(allowed, 1), dim_of(scores, 2));
  const Expr lists = flatten_leading(scores, 2);
  const auto for_one_class = [&](Expr list, const std::vector<Expr>&) {
    const Expr image = gather(boxes, apply(Op::FloorDiv, list, classes), 0);
    const std::vector<Expr> kept = suppress(image, gather(lists, list, 0), most, overlap, least);
    return LoopValues{{}, {select(kept[1] & (allowed > 0), kept[0], -1)}};
  };
  const Expr table = repeat(call, dim_of(lists, 0), {}, for_one_class).rows[0];

  const Expr box = flatten_leading(table, 2), list = apply(Op::FloorDiv, positions(box, 0), dim_of(table, 1));
  const Expr rows = concat({unsqueeze(apply(Op::FloorDiv, list, classes), {1}),
                            unsqueeze(apply(Op::FloorMod, list, classes), {1}), unsqueeze(box, {1})},
                           1);
  const std::optional<int64_t> count = call.import().options.max_detections;
  if (!count) return cast(gather(rows, nonzero_places(box >= 0), 0), DType::I64);
  return cast(padded_detections(call, rows, box >= 0, gather_at(lists, {list, maximum(box, 0)}), *count), DType::I64);
}

}  // namespace

Lowerings detection_lowerings() {
  return {
      {"NonMaxSuppression", lower_non_max_suppression,
       "With --max_detections: static shapes, a constant max_output_boxes_per_class, and not inside a branch or a "
       "loop."},
      {"RoiAlign", lower_roi_align, "In mode max, a sampling_ratio above 0."},
  };
}

}  // namespace circlet::from_onnx
