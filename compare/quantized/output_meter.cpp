#include "compare/quantized/output_meter.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "interpreter/evaluate.h"

namespace circlet {
namespace {

bool is_linear_in_each_operand(const Node& node) {
  return (node.op == Op::Add || node.op == Op::Sub || node.op == Op::Mul || node.op == Op::Div) && is_unfused(node);
}

/// The operand of a node that only converts it, or applies a single number to it. Otherwise null.
const Value* operand_in_other_units(const Node& node) {
  const bool converts = node.op == Op::Quantize || node.op == Op::Dequantize || node.op == Op::Cast;
  if (converts) return node.inputs[0];
  for (size_t i = 0; is_linear_in_each_operand(node) && i < 2; ++i) {
    const Value *number = node.inputs[i], *other = node.inputs[1 - i];
    if (number->constant && number->constant->size() == 1 && other->type.shape == node.output()->type.shape)
      return other;
  }
  return nullptr;
}

/// The axis along which constants give each channel a scale of its own, and so perhaps another unit. Behind an
/// activation there is none, since a channel that is seldom active is small in the same unit.
std::optional<int64_t> channel_axis_of(const Value& value) {
  const Node* node = value.producer;
  const int64_t rank = value.type.shape.rank();
  if (!node || rank == 0 || node->attributes[attr::activation] != Activation::None) return std::nullopt;
  if (weights_spec(node->op) || (node->op == Op::BatchMatMul && node->inputs[1]->constant)) return rank - 1;
  if (!is_linear_in_each_operand(*node) && !has(node->op, Trait::Normalizes)) return std::nullopt;
  for (const Value* operand : node->inputs) {
    if (!operand || !operand->constant || operand->constant->size() == 1) continue;
    const Shape shape = operand->type.shape.widened(rank);
    if (const auto along = std::ranges::find(shape, shape.elements()); along != shape.end())
      return along - shape.begin();
  }
  return std::nullopt;
}

/// Moves the labels of the elements as the node moves the elements.
void move_labels(const Node& node, const std::map<const Value*, Tensor>& operands,
                 std::map<const Value*, Tensor>& labels) {
  std::vector<Tensor> moved;
  for (size_t i = 0; has(node.op, Trait::MovesData) && i < node.inputs.size(); ++i)
    moved.push_back((role_of(node.op, i) == OperandRole::Data ? labels : operands).at(node.inputs[i]));
  moved =
      moved.empty() ? std::vector{labels.at(operand_in_other_units(node))} : evaluate(node.op, moved, node.attributes);
  for (size_t i = 0; i < moved.size(); ++i) labels[node.outputs[i]] = moved[i];
}

}  // namespace

OutputParts::OutputParts(const Graph& graph) : graph_(graph) {
  std::set<const Value*> wanted;
  for (const Output& output : graph.outputs()) wanted.insert(output.value);
  std::vector<const Value*> in_order;
  for (const Output& output : graph.outputs()) in_order.push_back(output.value);
  const std::vector<const Node*> nodes = graph.nodes();
  for (const Node* node : std::views::reverse(nodes)) {
    const Value* only = node->is_pure() ? operand_in_other_units(*node) : nullptr;
    if (!only && !has(node->op, Trait::MovesData)) continue;
    if (std::ranges::count_if(node->outputs, [&](const Value* result) { return wanted.erase(result) > 0; }) == 0)
      continue;
    moves_.push_back(node);
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      const bool is_moved = only ? node->inputs[i] == only : role_of(node->op, i) == OperandRole::Data;
      if (is_moved && wanted.insert(node->inputs[i]).second) in_order.push_back(node->inputs[i]);
    }
  }
  std::ranges::reverse(moves_);
  for (int64_t labels = 0; const Value* value : in_order) {
    if (wanted.erase(value) == 0) continue;
    std::optional<int64_t> axis = channel_axis_of(*value);
    if (axis && !value->type.shape[*axis].is_static()) axis.reset();
    labels += sources_.emplace_back(Source{value, axis, labels, axis ? value->type.shape[*axis].value() : 1}).channels;
  }
}

OutputParts::Expected OutputParts::expected(
    const std::vector<Tensor>& inputs,
    const std::function<std::vector<Tensor>(const Interpreter::Observer&)>& run) const {
  // Of the sources only the extents matter, and of the moves' other operands the elements.
  std::map<const Value*, Ints> extents;
  std::map<const Value*, Tensor> operands, labels;
  for (const Source& source : sources_)
    extents[source.value] = source.value->constant ? source.value->constant->extents() : Ints();
  for (const Node* node : moves_) {
    for (size_t i = 0; has(node->op, Trait::MovesData) && i < node->inputs.size(); ++i) {
      if (const Value* x = node->inputs[i]; role_of(node->op, i) != OperandRole::Data)
        operands[x] = x->constant ? x->constant->load() : Tensor();
    }
  }
  const auto see = [&](const std::vector<const Value*>& values, const std::vector<Tensor>& tensors) {
    for (size_t i = 0; i < values.size(); ++i) {
      if (extents.contains(values[i])) extents[values[i]] = tensors[i].extents();
      if (operands.contains(values[i]))
        operands[values[i]] = Tensor::copy_of(tensors[i].dtype(), tensors[i].extents(), tensors[i].bytes());
    }
  };
  Expected found{run([&](const Node& node, const std::vector<Tensor>& results) { see(node.outputs, results); }), {}};
  see(graph_.inputs(), inputs);

  for (const auto& [value, axis, first_label, channels] : sources_) {
    const Tensor& own = labels[value] = Tensor(DType::I32, extents[value]);
    const int64_t stride = axis ? strides_of(own.extents())[*axis] : 1;
    for (int64_t i = 0; int32_t& label : own.as<int32_t>())
      label = static_cast<int32_t>(first_label + i++ / stride % channels);
  }
  for (const Node* node : moves_) move_labels(*node, operands, labels);
  for (const Output& output : graph_.outputs()) found.labels.push_back(labels.at(output.value));
  return found;
}

void OutputMeter::add(const OutputParts::Expected& expected, const std::vector<Tensor>& actual) {
  for (size_t k = 0; k < sums_.size(); ++k) {
    const Tensor& exact = expected.outputs[k];
    require(exact.extents() == actual[k].extents(), "output {}: it is {} instead of {}",
            quote(parts_.graph_.outputs()[k].name), actual[k].type(), exact.type());
    sums_[k].resize(parts_.sources_.back().first_label + parts_.sources_.back().channels);
    const std::vector<double> x = exact.to_doubles(), y = actual[k].to_doubles();
    const std::span<const int32_t> labels = expected.labels[k].as<const int32_t>();
    const bool counts_differences = !is_float(exact.dtype());
    for (size_t i = 0; i < x.size(); ++i) {
      if (std::isinf(x[i]) && x[i] == y[i]) continue;
      const double error = counts_differences ? (x[i] == y[i] ? 0 : 1) : x[i] - y[i];
      sums_[k][labels[i]].add({1, x[i], x[i] * x[i], error * error});
    }
  }
}

void OutputMeter::add(const OutputMeter& other) {
  for (size_t k = 0; k < sums_.size(); ++k) {
    sums_[k].resize(std::max(sums_[k].size(), other.sums_[k].size()));
    for (size_t label = 0; label < other.sums_[k].size(); ++label) sums_[k][label].add(other.sums_[k][label]);
  }
}

void OutputMeter::Sums::add(const Sums& other) {
  count += other.count, values += other.values, squares += other.squares, noise += other.noise;
}

/// The mean is no signal, but a part that hardly varies is taken to vary by a hundredth of it.
SignalToNoise OutputMeter::Sums::ratio() const {
  constexpr double least_spread = 0.01;
  return {variance() == 0 ? squares : std::max(variance() * count, squares * least_spread * least_spread), noise};
}

std::vector<OutputMeter::Sums> OutputMeter::pooled(std::span<const Sums> channels) {
  // With fewer values, or within that ratio, chance alone sets the spreads of many channels apart. A channel below the
  // last ratio is taken to be dead.
  constexpr double least_count = 6, similar = 16, dead = 1 << 14;
  std::vector<Sums> sorted;
  std::ranges::copy_if(channels, std::back_inserter(sorted), [](const Sums& each) { return each.count > 0; });
  std::ranges::sort(sorted, std::greater(), &Sums::variance);
  std::vector<Sums> parts;
  for (double widest = 0; const Sums& channel : sorted) {
    const double variance = channel.variance();
    const bool is_dead = variance * dead * dead <= sorted[0].variance();
    // The least of c spreads, each from n values, is about the (n - 1)th root of c too small.
    const double apart = similar * std::pow(sorted.size(), 1 / std::max(channel.count - 1, 1.0));
    if (parts.empty() || (channel.count >= least_count && !is_dead && variance * apart * apart < widest)) {
      parts.emplace_back();
      widest = variance;
    }
    (is_dead ? parts.front() : parts.back()).add(channel);
  }
  return parts;
}

std::vector<OutputError> OutputMeter::errors() const {
  std::vector<OutputError> errors;
  for (size_t k = 0; k < sums_.size(); ++k) {
    const auto& [name, value] = parts_.graph_.outputs()[k];
    Sums whole;
    for (const Sums& each : sums_[k]) whole.add(each);
    OutputError& error = errors.emplace_back(OutputError{name});
    if (whole.count == 0) continue;
    error.ratio = whole.ratio();
    if (!is_float(value->type.dtype)) {
      // The share of decisions that flip grows as the noise's amplitude does.
      error.agreement = 1 - whole.noise / whole.count;
      error.ratio = {1, std::pow(whole.noise / whole.count, 2)};
      continue;
    }
    for (const OutputParts::Source& source : parts_.sources_) {
      const std::vector<Sums> parts = pooled(std::span(sums_[k]).subspan(source.first_label, source.channels));
      for (const Sums& part : parts) {
        if (part.squares == 0 || part.count == whole.count || part.ratio().decibels() >= error.ratio.decibels())
          continue;
        error.ratio = part.ratio();
        error.part = parts.size() == 1 ? quote(source.value->name)
                                       : fmt::format("the channels of {} with a spread near {:.2g}",
                                                     quote(source.value->name), std::sqrt(part.variance()));
      }
    }
  }
  return errors;
}

}  // namespace circlet
