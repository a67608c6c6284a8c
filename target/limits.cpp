#include "target/limits.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "ir/analysis/constants.h"
#include "ir/ops/slicing.h"
#include "ir/ops/window.h"

namespace circlet {
namespace {

using Values = std::vector<double>;

Values values_of(const Ints& numbers) { return {numbers.begin(), numbers.end()}; }

/// Its data as [batch, height, width, depth]. The axes are counted from the end.
Shape image_of(const Node& node) {
  const Shape& own = data_of(node).type.shape;
  const Shape shape = own.widened(std::max<int64_t>(own.rank(), 4));
  return concatenated({shape.part(0, shape.rank() - 3).elements()}, shape.part(shape.rank() - 3, shape.rank()));
}

template <int64_t First, int64_t Last>
Values image_elements(const Node& node) {
  return values_of({image_of(node).part(First, Last).elements().value()});
}

Values shortest_side(const Node& node) { return values_of({std::ranges::min(image_of(node).part(1, 4).extents())}); }

Values largest_plane(const Node& node) {
  Ints extents = image_of(node).extents();
  std::ranges::sort(extents);
  return values_of({extents[2] * extents[3]});
}

template <int64_t Window::* Member>
Values of_windows(const Node& node) {
  const auto [down, across] = windows_of(node.view());
  return values_of({down.*Member, across.*Member});
}

Values kernel_height(const Node& node) { return {of_windows<&Window::size>(node)[0]}; }

Values kernel_area(const Node& node) { return {kernel_height(node)[0] * of_windows<&Window::size>(node)[1]}; }

Values added_pixels(const Node& node) {
  if (node.attributes[attr::padding] == Padding::Valid) return {0};
  Ints pads;
  for (int64_t axis = 1; const Window& window : windows_of(node.view()))
    pads.push_back(window.pads(image_of(node)[axis++].value(), Padding::Same)[1]);
  return values_of(pads);
}

Values follows_a_pad(const Node& node) {
  const Node* before = data_of(node).producer;
  return values_of({before && (before->op == Op::Pad || before->op == Op::PadV2)});
}

Values cropped_pixels(const Node& node) {
  Ints differences;
  for (int64_t axis = 1; const Window& window : windows_of(node.view())) {
    const bool overlaps = node.attributes[attr::padding] == Padding::Valid && window.size > window.stride;
    const Dim whole = image_of(node)[axis] * window.stride + (overlaps ? window.size - window.stride : 0);
    differences.push_back(std::abs((whole - node.output()->type.shape[axis++]).value()));
  }
  return values_of(differences);
}

Values enlargements(const Node& node) {
  if (node.op == Op::TransposeConv) return of_windows<&Window::stride>(node);
  Values factors;
  for (const int64_t axis : {1, 2}) {
    const auto from = static_cast<double>(image_of(node)[axis].value()),
               to = static_cast<double>(node.output()->type.shape[axis].value());
    if (!node.attributes[attr::align_corners] || from == 1) {
      factors.push_back(to / from);
    } else {
      factors.push_back(to == 1 ? INFINITY : (to - 1) / (from - 1));
    }
  }
  return factors;
}

/// A signal, which is an image of one row or one column, has only one factor.
Values ratio_of_enlargements(const Node& node) {
  for (const int64_t axis : {1, 2}) {
    const bool is_spread = node.op == Op::TransposeConv && node.inputs[1]->type.shape[axis] != 1;
    if (image_of(node)[axis] == 1 && node.output()->type.shape[axis] == 1 && !is_spread) return {1};
  }
  const auto [low, high] = std::ranges::minmax(enlargements(node));
  return {high / low};
}

template <const auto& Key>
Values attribute_value(const Node& node) {
  return {static_cast<double>(node.attributes[Key])};
}

Ints named_axes(const Node& node) {
  const std::optional<Ints> axes = constant_ints(*node.inputs[1]);
  require<Unsupported>(axes.has_value(), "its axes are computed");
  return *axes;
}

Ints axes_reduced_by(const Node& node) { return resolve_axes(named_axes(node), data_of(node).type.shape.rank()); }

Shape reduced_shape(const Node& node) { return gathered(data_of(node).type.shape, axes_reduced_by(node)); }

Values reduced_lengths(const Node& node) { return values_of(reduced_shape(node).extents()); }

Values reduced_elements(const Node& node) { return values_of({reduced_shape(node).elements().value()}); }

Values reduced_depth(const Node& node) {
  const bool reduces = contains(axes_reduced_by(node), data_of(node).type.shape.rank() - 1);
  return reduces ? image_elements<3, 4>(node) : Values{1};
}

Values axes_after_reduced(const Node& node) {
  Ints counts = axes_reduced_by(node);
  for (int64_t& axis : counts) axis = data_of(node).type.shape.rank() - 1 - axis;
  return values_of(counts);
}

Values gathered_axis(const Node& node) {
  return values_of({resolve_axis(node.attributes[attr::axis], data_of(node).type.shape.rank())});
}

/// Along batch, height, width and depth.
Ints steps_of(const Node& node) {
  Ints steps(4, 1);
  for (const AxisRange& range : slice_ranges(node.view())) steps.push_back(range.step);
  return steps;
}

template <int Axis>
Values step_along(const Node& node) {
  return values_of({std::abs(steps_of(node).end()[Axis - 4])});
}

Values backward_steps(const Node& node) {
  return values_of({std::ranges::count_if(steps_of(node), [](int64_t step) { return step < 0; })});
}

Values axis_shifts(const Node& node) {
  Ints shifts = named_axes(node);
  for (int64_t axis = 0; int64_t& source : shifts) source = std::abs(source - axis++);
  return values_of(shifts);
}

Values batch_shift(const Node& node) {
  const Values shifts = axis_shifts(node);
  return {shifts.size() < 4 ? 0 : shifts.end()[-4]};
}

Values weight_sums(const Node& node) {
  const Value& weights = *node.inputs[weights_operand(node.op)];
  if (!weights.constant || !weights.type.quantization || bit_width(weights.type.dtype) != 8) return {};
  const Tensor codes = weights.constant->load();
  const int64_t axis = node.op == Op::DepthwiseConv2D ? 3 : 0, inner = strides_of(codes.extents())[axis];
  const int64_t zero = zero_point_of(weights.type);
  Ints sums(codes.extents()[axis]);
  // As unsigned bytes, in runs whose sums fit an int, they are added by one instruction for absolute differences.
  constexpr int64_t longest_run = 1 << 20;
  const uint8_t flip = weights.type.dtype == DType::I8 ? 128 : 0, middle = static_cast<uint8_t>(zero) ^ flip;
  for (int64_t first = 0, run = 0; first < codes.size(); first += run) {
    run = std::min(inner - first % inner, longest_run);
    int sum = 0;
    for (const std::byte code : codes.bytes().subspan(first, run))
      sum += std::abs(static_cast<uint8_t>(static_cast<uint8_t>(code) ^ flip) - middle);
    sums[first / inner % sums.size()] += sum;
  }
  return values_of(sums);
}

Values bias_codes(const Node& node) {
  const Value* bias = node.input(bias_operand(node.op));
  Values codes =
      bias && bias->constant && is_integer(bias->type.dtype) ? bias->constant->load().to_doubles() : Values();
  for (double& code : codes) code = std::abs(code);
  return codes;
}

Values computed_parameters(const Node& node) {
  return values_of({std::ranges::count_if(iota(0, std::ssize(node.inputs)), [&](int64_t i) {
    const OperandRole role = role_of(node.op, i);
    const bool is_parameter = role == OperandRole::Dims || role == OperandRole::Axes || role == OperandRole::Bias;
    return is_parameter && node.inputs[i] && !node.inputs[i]->constant;
  })});
}

/// A number for each operand that holds data, each computed one that chooses among the data, and for each result.
template <int64_t (*Number)(const Value&)>
Values of_each_tensor(const Node& node) {
  Ints numbers;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const OperandRole role = role_of(node.op, i);
    const bool chooses = role == OperandRole::Indices || role == OperandRole::Condition;
    if (node.inputs[i] && (role == OperandRole::Data || (chooses && !node.inputs[i]->constant)))
      numbers.push_back(Number(*node.inputs[i]));
  }
  for (const Value* result : node.outputs) numbers.push_back(Number(*result));
  return values_of(numbers);
}

int64_t integer_bits(const Value& x) { return is_integer(x.type.dtype) ? bit_width(x.type.dtype) : 0; }

int64_t lacks_a_scale(const Value& x) { return integer_bits(x) > 0 && integer_bits(x) <= 16 && !x.type.quantization; }

int64_t scale_count(const Value& x) { return x.type.quantization ? std::ssize(x.type.quantization->scales) : 0; }

int64_t is_computed_scalar(const Value& x) { return !x.constant && x.type.shape.rank() == 0; }

std::optional<Excess> excess_over(const Bound& bound, const Node& node) {
  Values values;
  if (bound.measure->applies_to(node.op) && try_input([&] { values = bound.measure->values(node); })) values = {NAN};
  const auto found = std::ranges::find_if_not(values, [&](double value) {
    return value <= bound.max && (bound.choices.empty() || std::ranges::count(bound.choices, value) > 0);
  });
  return found == values.end() ? std::nullopt : std::optional(Excess{&bound, *found});
}

bool is_subject_to(const Limit& limit, const Node& node) {
  if (std::ranges::count(limit.ops, node.op) == 0) return false;
  const bool has_data = info(node.op).operands.find(OperandRole::Data).has_value();
  if (limit.types != TypeSet() && !(has_data && limit.types.has(data_of(node).type))) return false;
  return std::ranges::all_of(limit.exceptions, [&](const std::vector<Bound>& bounds) {
    return std::ranges::any_of(bounds, [&](const Bound& bound) { return excess_over(bound, node).has_value(); });
  });
}

}  // namespace

std::span<const Measure> all_measures() {
  using enum Op;
  static const std::vector<Op> on_data = ops_with(OperandRole::Data), layers = ops_with(OperandRole::Weights),
                               sliding{Conv2D, DepthwiseConv2D, AveragePool2D, MaxPool2D},
                               windowed = concatenated(sliding, {TransposeConv}),
                               resizing{ResizeBilinear, ResizeNearest},
                               enlarging = concatenated(resizing, {TransposeConv}),
                               reducing = concatenated(ops_with(Trait::Reduces), {ArgMax, ArgMin});
  // clang-format off
  static const std::vector<Measure> measures{
    {"batch",               on_data,         "a batch of {}",                       image_elements<0, 1>},
    {"rows",                on_data,         "{} rows of pixels in its batch",      image_elements<0, 2>},
    {"pixels",              on_data,         "{} pixels",                           image_elements<1, 3>},
    {"shortest_side",       on_data,         "a shortest side of {}",               shortest_side},
    {"largest_plane",       on_data,         "two axes of {} elements together",    largest_plane},
    {"kernel_size",         windowed,        "a kernel size of {}",                 of_windows<&Window::size>},
    {"kernel_height",       windowed,        "a kernel height of {}",               kernel_height},
    {"kernel_area",         windowed,        "a kernel of {} pixels",               kernel_area},
    {"stride",              windowed,        "a stride of {}",                      of_windows<&Window::stride>},
    {"dilation",            windowed,        "a dilation of {}",                    of_windows<&Window::dilation>},
    {"padding",             sliding,         "a padding of {}",                     added_pixels},
    {"pad_in_front",        sliding,         "a PAD in front of it",                follows_a_pad},
    {"cropping",            {TransposeConv}, "a result that is cropped or extended", cropped_pixels},
    {"factor",              enlarging,       "a factor of {}",                      enlargements},
    {"factor_ratio",        enlarging,       "one factor {} times the other",       ratio_of_enlargements},
    {"align_corners",       resizing,        "aligned corners",                     attribute_value<attr::align_corners>},
    {"half_pixel_centers",  resizing,        "half-pixel centres",                  attribute_value<attr::half_pixel_centers>},
    {"reduced_length",      reducing,        "a reduced axis of {}",                reduced_lengths},
    {"reduced_elements",    reducing,        "{} reduced elements",                 reduced_elements},
    {"reduced_depth",       reducing,        "a reduced depth of {}",               reduced_depth},
    {"axes_after",          reducing,        "axes behind the reduced one",         axes_after_reduced},
    {"axis",                {Gather},        "the axis {}",                         gathered_axis},
    {"batch_step",          {StridedSlice},  "a step of {} along the batch",        step_along<0>},
    {"depth_step",          {StridedSlice},  "a step of {} along the depth",        step_along<3>},
    {"backward_steps",      {StridedSlice},  "a negative step",                     backward_steps},
    {"axis_shift",          {Transpose},     "an axis that moves by {}",            axis_shifts},
    {"batch_shift",         {Transpose},     "another axis in place of the batch",  batch_shift},
    {"weight_sum",          layers,          "weights whose codes add up to {}",    weight_sums},
    {"bias",                layers,          "a bias whose code is {}",             bias_codes},
    {"computed_parameters", {},              "a computed size, axis or bias",       computed_parameters},
    {"integer_bits",        {},              "integers of {} bits",                 of_each_tensor<integer_bits>},
    {"unscaled_tensors",    {},              "narrow integers that have no scale",  of_each_tensor<lacks_a_scale>},
    {"scales",              {},              "{} scales for one tensor",            of_each_tensor<scale_count>},
    {"scalars",             {},              "a computed tensor of rank 0",         of_each_tensor<is_computed_scalar>},
  };
  // clang-format on
  return measures;
}

bool Measure::applies_to(Op op) const { return ops.empty() || std::ranges::count(ops, op) > 0; }

std::string Excess::text() const {
  if (std::isnan(value)) return fmt::format("with its {} known only at run time", measure());
  const std::string what = "with " + fmt::format(fmt::runtime(bound->measure->phrase), fmt::format("{:.13g}", value));
  if (!bound->choices.empty()) return fmt::format("{} (only {})", what, fmt::join(bound->choices, ", "));
  return bound->max == 0 ? what : fmt::format("{} (at most {})", what, bound->max);
}

std::vector<Excess> find_excesses(const Target& target, const Node& node) {
  std::vector<Excess> excesses;
  for (const Limit& limit : target.limits) {
    if (!is_subject_to(limit, node)) continue;
    for (const Bound& bound : limit.bounds) {
      if (const std::optional<Excess> found = excess_over(bound, node)) excesses.push_back(*found);
    }
  }
  return excesses;
}

const Value* of_cpu_type(const Target& target, const Node& node) {
  for (const Value* value : concatenated(node.inputs, node.outputs)) {
    if (value && target.cpu_types.has(value->type) && !is_empty_tensor(value)) return value;
  }
  return nullptr;
}

}  // namespace circlet
