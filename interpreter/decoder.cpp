#include "interpreter/decoder.h"

#include <algorithm>
#include <cstring>
#include <ranges>

#include "interpreter/evaluate.h"
#include "interpreter/quantization.h"
#include "ir/metadata/encoder.h"

namespace circlet {
namespace {

/// Integers are taken for the codes of a quantized port.
Tensor in_type_of_port(const Tensor& values, const Type& port) {
  return port.quantization && is_float(values.dtype())
             ? quantize(values.converted(DType::F32), *port.quantization, port.dtype)
             : values.converted(port.dtype);
}

Ints with_extent(Ints extents, int64_t axis, int64_t extent) {
  extents.at(axis) = extent;
  return extents;
}

/// Copies `count` rows along an axis between two tensors that differ only in their extent along it.
void move_rows(const Tensor& from, int64_t first_read, const Tensor& to, int64_t first_written, int64_t axis,
               int64_t count) {
  const Ints& extents = to.extents();
  require(from.dtype() == to.dtype() && from.rank() == to.rank() && axis < to.rank() &&
              with_extent(from.extents(), axis, extents[axis]) == extents && std::min(first_read, first_written) >= 0 &&
              first_read + count <= from.extents()[axis] && first_written + count <= extents[axis],
          "{} rows of {} do not fit {} from row {} on", count, from.type(), to.type(), first_written);
  const int64_t row = product({extents.begin() + axis + 1, extents.end()}) * byte_width(to.dtype());
  for (int64_t i = 0; count * row > 0 && i < product({extents.begin(), extents.begin() + axis}); ++i) {
    std::memcpy(&to.bytes()[(i * extents[axis] + first_written) * row],
                &from.bytes()[(i * from.extents()[axis] + first_read) * row], count * row);
  }
}

}  // namespace

Tensor rows_of(const Tensor& whole, int64_t axis, int64_t begin, int64_t end) {
  require(axis < whole.rank(), "{} has no axis {}", whole.type(), axis);
  Tensor rows(whole.dtype(), with_extent(whole.extents(), axis, end - begin));
  move_rows(whole, begin, rows, 0, axis, end - begin);
  return rows;
}

void copy_rows(const Tensor& rows, const Tensor& whole, int64_t axis, int64_t begin) {
  require(axis < rows.rank(), "{} has no axis {}", rows.type(), axis);
  move_rows(rows, 0, whole, begin, axis, rows.extents()[axis]);
}

Decoder::Decoder(const Model& model, InterpreterOptions options)
    : model_(model),
      options_(options),
      states_(states_of(model)),
      steps_(decoder_steps(model)),
      encoder_(encoder_graph(model)) {
  require(!steps_.empty(), "the model has no fixed-size cache: convert it with --kv_cache");
  for (const State& state : states_.pairs) {
    const Type& type = input(state.input).type;
    held_[state.input] = in_type_of_port(Tensor::filled(DType::F32, type.shape.extents(), 0), type);
    for (const auto& [length, graph] : steps_)
      in_context("cache " + quote(state.input), [&] { require_alike(state, model.graphs[graph], length); });
    if (state.axis) capacity_ = std::min(capacity_, type.shape[*state.axis].value());
  }
}

void Decoder::require_alike(const State& cache, const Graph& step, int64_t length) const {
  const Type& held = input(cache.input).type;
  const Value *taken = input_named(step, cache.input), *given = output_named(step, cache.output);
  require(taken && given && cache.axis.value_or(-1) < held.shape.rank(), "the step of {} tokens lacks it", length);
  const Type rows = cache.axis ? held.with(held.shape.with({*cache.axis}, length)) : held;
  require(taken->type == held && (given->type == rows || given->type == held),
          "it is {}, but the step of {} tokens takes {} and gives {}, so rows cannot be stored as they come", held,
          length, taken->type, given->type);
}

Ints Decoder::lengths() const {
  const auto keys = std::views::keys(steps_);
  return {keys.begin(), keys.end()};
}

const Value& Decoder::input(const std::string& name) const {
  for (const auto& [length, graph] : steps_) {
    if (const Value* found = input_named(model_.graphs[graph], name)) return *found;
  }
  const Value* found = encoder_ ? input_named(model_.graphs[*encoder_], name) : nullptr;
  require(found != nullptr, "it has no input {}", quote(name));
  return *found;
}

void Decoder::set(const std::string& name, const Tensor& values) {
  const Type& type = input(name).type;
  require(may_equal(values.extents(), type.shape), "input {} must be {}, but is {}", quote(name), type, values.type());
  // The caller keeps its own, and a cache is written to.
  const Tensor typed = in_type_of_port(values, type);
  held_[name] = Tensor::copy_of(typed.dtype(), typed.extents(), typed.bytes());
  if (encoder_ && input_named(model_.graphs[*encoder_], name)) is_encoded_ = false;
}

std::vector<Tensor> Decoder::run(size_t graph) {
  std::vector<Tensor> inputs;
  for (const Value* port : model_.graphs[graph].inputs()) {
    require(held_.contains(port->name), "input {} is missing", quote(port->name));
    inputs.push_back(held_[port->name]);
  }
  options_.graph = graph;
  return interpreters_.try_emplace(graph, model_, options_).first->second.run(inputs);
}

void Decoder::encode() {
  if (!encoder_ || is_encoded_) return;
  const std::vector<State> results = encoder_results(model_);
  for (size_t i = 0; const Tensor& values : run(*encoder_)) {
    const auto& [name, value] = model_.graphs[*encoder_].outputs()[i++];
    const auto result = std::ranges::find(results, name, &State::output);
    if (result == results.end()) continue;
    require(value->type == input(result->input).type, "the encoder's output {} is {}, but input {} is {}", quote(name),
            value->type, quote(result->input), input(result->input).type);
    held_[result->input] = values;
  }
  is_encoded_ = true;
}

void Decoder::store(const State& cache, const Tensor& rows) {
  if (!cache.axis) return set(cache.input, rows);
  copy_rows(in_type_of_port(rows, input(cache.input).type), held_.at(cache.input), *cache.axis, position);
}

NamedTensors Decoder::step(const Tensor& tokens, int64_t length) {
  const Graph& graph = graph_for(length);
  const int64_t count = tokens.extents().at(1);
  require(position >= 0 && position + length <= capacity_, "cannot feed {} tokens at position {} of a cache of {}",
          count, position, capacity_);
  const Type& type = input_named(graph, states_.tokens)->type;
  held_[states_.tokens] = Tensor::filled(type.dtype, type.shape.extents(), 0);
  copy_rows(in_type_of_port(tokens, type), held_[states_.tokens], 1, 0);
  // With LiteRT-LM's ports, each token has its position, and a cache comes back whole.
  const Type& places = input_named(graph, states_.position)->type;
  const int64_t counted = places.shape.elements().value();
  held_[states_.position] = Tensor::of({counted}, iota(position, position + counted)).converted(places.dtype);
  encode();
  const std::vector<Tensor> results = run(steps_.at(length));

  NamedTensors outputs;
  for (size_t i = 0; i < results.size(); ++i) {
    const auto& [name, value] = graph.outputs()[i];
    const auto state = std::ranges::find(states_.pairs, name, &State::output);
    if (state != states_.pairs.end()) {
      const int64_t first = value->type == input(state->input).type ? position : 0;
      store(*state, state->axis ? rows_of(results[i], *state->axis, first, first + count) : results[i]);
    } else {
      const auto& quantization = value->type.quantization;
      outputs[name] = quantization ? dequantize(results[i], *quantization, DType::F32) : results[i];
    }
  }
  position += count;
  return outputs;
}

/// Each time the longest step that has room and that the tokens fill by half, and otherwise the shortest.
Ints Decoder::lengths_for(int64_t count) const {
  Ints chosen;
  for (int64_t done = 0; done < count; done += chosen.back()) {
    chosen.push_back(steps_.begin()->first);
    for (const auto& [length, graph] : steps_) {
      const bool gives_logits = model_.graphs[graph].outputs().size() > states_.pairs.size();
      if (gives_logits && length <= 2 * (count - done) && position + done + length <= capacity_) chosen.back() = length;
    }
    if (position + done + chosen.back() > capacity_) return {};
  }
  return chosen;
}

Tensor Decoder::feed(const Tensor& tokens) {
  const int64_t count = tokens.extents().at(1);
  const Ints lengths = position < 0 ? Ints() : lengths_for(count);
  require(!lengths.empty(), "cannot feed {} tokens at position {} of a cache of {}", count, position, capacity_);
  std::vector<Tensor> rows;
  for (int64_t done = 0; const int64_t length : lengths) {
    const int64_t taken = std::min(length, count - done);
    const NamedTensors outputs = step(rows_of(tokens, 1, done, done + taken), length);
    const auto first = std::ranges::find_if(graph_for(length).outputs(),
                                            [&](const Output& output) { return outputs.contains(output.name); });
    require(!outputs.empty(), "it has no output but its caches");
    rows.push_back(rows_of(outputs.at(first->name), 1, 0, taken));
    done += taken;
  }
  return evaluate(Op::Concatenation, rows, {attr::axis(1)})[0];
}

}  // namespace circlet
