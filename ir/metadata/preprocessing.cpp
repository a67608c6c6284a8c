#include "ir/metadata/preprocessing.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <sstream>

#include "ir/build/ports.h"
#include "ir/build/quantized.h"

namespace circlet {
namespace {

constexpr std::array<std::string_view, 3> resize_modes{"crop", "stretch", "letterbox"};

std::string record_of(const Preprocessing& preprocessing) {
  std::string text;
  if (const auto& s = preprocessing.standardization) {
    text += fmt::format("input {}\nmean {}\nstd {}\n{}", s->input, fmt::join(s->mean, " "),
                        fmt::join(s->deviation, " "), s->is_bgr ? "bgr\n" : "");
  }
  if (const auto& r = preprocessing.resizing) {
    text += fmt::format("resize {} {}\n{}", resize_modes.at(static_cast<size_t>(r->mode)), r->crop_fraction,
                        r->is_bicubic ? "bicubic\n" : "");
  }
  return text;
}

/// A line of a kind that it does not know is left for a later release.
Preprocessing parsed_preprocessing(const std::string& text) {
  Preprocessing found;
  const auto part = [](auto& optional) -> auto& { return optional ? *optional : optional.emplace(); };
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::string key, mode;
    words >> key;
    if (key == "resize") words >> mode;
    const std::vector<double> numbers{std::istream_iterator<double>(words), {}};
    const auto is = [&](std::string_view kind, bool is_valid) {
      require(key != kind || is_valid, "the line {} is damaged", quote(line));
      return key == kind;
    };
    const bool is_one = numbers.size() == 1, is_per_channel = is_one || numbers.size() == 3;
    if (is("input", is_one && Interval{0, INT32_MAX}.contains(numbers[0])))
      part(found.standardization).input = static_cast<size_t>(numbers[0]);
    if (is("mean", is_per_channel)) part(found.standardization).mean = numbers;
    if (is("std", is_per_channel)) part(found.standardization).deviation = numbers;
    if (key == "bgr") part(found.standardization).is_bgr = true;
    if (is("resize", is_one && numbers[0] > 0 && numbers[0] <= 1 && std::ranges::count(resize_modes, mode) > 0))
      found.resizing = {Resizing::mode_named(mode), numbers[0]};
    if (key == "bicubic") part(found.resizing).is_bicubic = true;
  }
  return found;
}

size_t input_for_picture(const Graph& graph, const Standardization& asked) {
  const bool has_colours = asked.is_bgr || asked.mean.size() > 1 || asked.deviation.size() > 1;
  std::vector<size_t> fitting;
  std::vector<std::string> inputs;
  for (const Value* input : graph.inputs()) {
    const Type& type = input->type;
    const std::optional<int64_t> axis = channel_axis_of_picture(type.shape);
    const bool holds_pixels = is_float(type.dtype) || type.quantization || type.dtype == DType::U8;
    if (axis && holds_pixels && !(has_colours && type.shape[*axis] == 1)) fitting.push_back(inputs.size());
    inputs.push_back(fmt::format("{} {}", quote(input->name), type));
  }
  require(fitting.size() == 1, "preprocessing needs one input for a picture{}, but the model has {}: it takes {}",
          has_colours ? " of three channels" : "", fitting.size(), fmt::join(inputs, " and "));
  return fitting[0];
}

/// The channels change places last, since the weights of the first layer can then take that over.
void standardize(Graph& graph, const Standardization& asked) {
  const Value& input = *graph.inputs()[asked.input];
  const Type type = input.type;
  const int64_t axis = channel_axis_of_picture(type.shape).value();
  const bool takes_pixels = type.dtype == DType::U8 && (!type.quantization || holds_whole_numbers(type));
  require(!takes_pixels || (asked.mean == std::vector{0.0} && asked.deviation == std::vector{1.0}),
          "input {} takes pixels already, so it has no use for --mean and --std", quote(input.name));
  const auto source_input = [&](Expr x) {
    const auto by_channel = [&](std::vector<double> numbers) {
      if (asked.is_bgr) std::ranges::reverse(numbers);
      Ints extents(4, 1);
      extents[axis] = std::ssize(numbers);
      return x.builder().constant(Tensor::of(extents, numbers).converted(DType::F32));
    };
    if (!takes_pixels || type.quantization)
      x = (cast(x, DType::F32) - by_channel(asked.mean)) / by_channel(asked.deviation);
    if (asked.is_bgr) x = gather(x, x.builder().ints({2, 1, 0}), axis);
    return type.quantization ? quantized(x, type) : cast(x, type.dtype);
  };
  const auto pixels = [](Expr x) { return apply(Op::Cast, x, {attr::cast_type(DType::U8)}); };
  convert_port(graph, PortKind::Input, asked.input, pixels, source_input);
}

}  // namespace

Resizing::Mode Resizing::mode_named(std::string_view name) {
  const auto* found = std::ranges::find(resize_modes, name);
  require<UsageError>(found != resize_modes.end(), "--resize takes crop, stretch or letterbox, not {}", quote(name));
  return static_cast<Mode>(found - resize_modes.begin());
}

std::optional<int64_t> channel_axis_of_picture(const Shape& shape) {
  if (shape.rank() != 4) return std::nullopt;
  for (const int64_t channels : {3, 1}) {
    for (const int64_t axis : {1, 3}) {
      if (shape[axis] == channels) return axis;
    }
  }
  return shape[1].is_static() ? std::nullopt : std::optional<int64_t>(1);
}

Preprocessing preprocessing_of(const Model& model) {
  const auto entry = std::ranges::find(model.metadata, preprocessing_entry, &Metadata::name);
  if (entry == model.metadata.end()) return {};
  Preprocessing found =
      in_context("metadata circlet_preprocessing", [&] { return parsed_preprocessing(entry->bytes); });
  // A part that was cut from the model may have lost that input.
  const std::vector<const Value*>& inputs = model.main().inputs();
  if (const auto& s = found.standardization;
      s && (s->input >= inputs.size() || inputs[s->input]->type.dtype != DType::U8))
    return {};
  return found;
}

void preprocess(Model& model, const Preprocessing& asked) {
  if (asked == Preprocessing{}) return;
  const Preprocessing recorded = preprocessing_of(model);
  Preprocessing result = recorded;
  if (asked.resizing) result.resizing = asked.resizing;
  if (asked.standardization) {
    Standardization& wanted = result.standardization.emplace(*asked.standardization);
    wanted.input = recorded.standardization ? recorded.standardization->input : input_for_picture(model.main(), wanted);
    if (!recorded.standardization) standardize(model.main(), wanted);
    if (recorded.standardization && recorded.standardization != wanted) {
      fail("it takes pixels already, with --mean {} --std {}{}", fmt::join(recorded.standardization->mean, ","),
           fmt::join(recorded.standardization->deviation, ","), recorded.standardization->is_bgr ? " --bgr" : "");
    }
  }
  std::erase_if(model.metadata, [](const Metadata& entry) { return entry.name == preprocessing_entry; });
  model.metadata.push_back({std::string(preprocessing_entry), record_of(result)});
}

}  // namespace circlet
