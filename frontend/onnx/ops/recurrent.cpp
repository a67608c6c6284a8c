// RNN, GRU and LSTM: one loop over time around three cells.
#include "frontend/onnx/builders/control_flow.h"
#include "frontend/onnx/builders/dims.h"
#include "frontend/onnx/builders/elementary.h"
#include "frontend/onnx/lowering.h"

namespace circlet::from_onnx {
namespace {

/// The parameters of one direction. The gates lie one after the other along the first axis of each.
struct Direction {
  Expr recurrence, bias, peepholes;
  std::vector<Elementwise> activations;
  std::optional<float> clip;

  Expr gate(size_t activation, Expr x) const {
    return activations[activation](clip ? minimum(maximum(x, -*clip), *clip) : x);
  }
};

/// The next state, hidden one first, from the input's share of the gates and the state before.
using Cell = std::vector<Expr> (*)(Call&, const Direction&, Expr x, const std::vector<Expr>& state);

std::vector<Expr> rnn_cell(Call&, const Direction& with, Expr x, const std::vector<Expr>& state) {
  return {with.gate(0, x + fully_connected(state[0], with.recurrence, with.bias))};
}

std::vector<Expr> gru_cell(Call& call, const Direction& with, Expr x, const std::vector<Expr>& state) {
  const Expr hidden = state[0];
  const int64_t size = with.recurrence.dim(1).value();
  const auto recur = [&](Expr h, int64_t first, int64_t last) {
    const Expr weights = slice(with.recurrence, 0, first * size, last * size);
    return fully_connected(h, weights, with.bias ? slice(with.bias, 0, first * size, last * size) : Expr());
  };
  const Expr recurred = recur(hidden, 0, 2);
  const std::vector<Expr> gates = split(with.gate(0, slice(x, 1, 0, 2 * size) + recurred), 1, 2);
  const Expr update = gates[0], reset = gates[1];
  const Expr memory = call.flag("linear_before_reset") ? reset * recur(hidden, 2, 3) : recur(reset * hidden, 2, 3);
  const Expr fresh = (1 - update) * with.gate(1, slice(x, 1, 2 * size, {}) + memory);
  return {fresh + update * hidden};
}

std::vector<Expr> lstm_cell(Call& call, const Direction& with, Expr x, const std::vector<Expr>& state) {
  enum Gate : uint8_t { Input, Output, Forget, Candidate };
  const std::vector<Expr> sums = split(x + fully_connected(state[0], with.recurrence, with.bias), 1, 4);
  const auto gate = [&](Gate which, Expr cell) {
    return with.gate(0, with.peepholes ? sums[which] + split(with.peepholes, 0, 3)[which] * cell : sums[which]);
  };
  const Expr input = gate(Input, state[1]), forget = call.flag("input_forget") ? 1 - input : gate(Forget, state[1]);
  const Expr kept = forget * state[1], cell = kept + input * with.gate(1, sums[Candidate]);
  const Expr output = gate(Output, cell);
  return {output * with.activations[2](cell), cell};
}

/// Those of all directions. Each takes the next of the alphas and betas if it has such a parameter.
std::vector<Elementwise> read_activations(Call& call, const std::vector<std::string>& usual, int64_t directions) {
  const auto names = call.find<std::vector<std::string>>("activations").value_or(concatenated(usual, usual));
  require(names.size() >= directions * usual.size(), "it needs {} activations", directions * usual.size());
  std::map<std::string_view, std::vector<float>> unused;
  for (const std::string_view name : {"alpha", "beta"}) {
    unused[name] = call.find<std::vector<float>>(fmt::format("activation_{}", name)).value_or(std::vector<float>());
    std::ranges::reverse(unused[name]);
  }
  const auto next = [&](std::string_view name) -> std::optional<float> {
    if (unused[name].empty()) return std::nullopt;
    const float value = unused[name].back();
    unused[name].pop_back();
    return value;
  };
  std::vector<Elementwise> activations;
  for (const std::string& name : names) activations.push_back(activation_named(name, next));
  return activations;
}

/// Runs along the first axis of x. A sequence that has ended keeps its state and gives zeros.
LoopValues run_direction(Call& call, Cell cell, const Direction& with, Expr x, const std::vector<Expr>& start,
                         bool backwards) {
  const Expr count = dim_of(x, 0), final_time = reshape(count - 1, {}), given = call.optional_input(4);
  const Expr lengths = given ? unsqueeze(cast(given, DType::I32), {1}) : Expr();
  LoopValues last = repeat(call, count, {start}, [&](Expr index, const std::vector<Expr>& state) {
    const Expr time = backwards ? final_time - index : index, running = lengths ? time < lengths : Expr();
    LoopValues next{cell(call, with, gather(x, time, 0), state)};
    if (call.wants_output(0)) next.rows = {running ? select(running, next.state[0], 0) : next.state[0]};
    for (size_t i = 0; running && i < state.size(); ++i) next.state[i] = select(running, next.state[i], state[i]);
    return next;
  });
  for (Expr& rows : last.rows) rows = backwards ? slice(rows, 0, {}, {}, -1) : rows;
  return last;
}

std::vector<Expr> lower_recurrent(Call& call, Cell cell, int64_t gates, const std::vector<std::string>& usual) {
  Builder& builder = call.builder();
  const bool batch_first = call.flag("layout"), has_cell_state = cell == lstm_cell;
  const auto relaid = [&](Expr x) { return batch_first && x ? transpose(x, {1, 0, 2}) : x; };
  const Expr x = relaid(call.input(0)), w = call.input(1), r = call.input(2), b = call.optional_input(3);
  const std::string_view way = call.choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = way == "bidirectional" ? 2 : 1, size = call.integer("hidden_size", r.dim(-1).value());
  require(x.rank() == 3 && may_equal(r.shape(), {directions, Dim(size) * gates, size}) &&
              may_equal(w.shape(), r.shape().with({2}, x.dim(2))),
          "the weights {} and {} do not fit the input {} and hidden_size {}", w.shape(), r.shape(), x.shape(), size);
  const std::vector<Elementwise> activations = read_activations(call, usual, directions);

  std::vector<std::vector<Expr>> outputs(has_cell_state ? 3 : 2);
  for (int64_t direction = 0; direction < directions; ++direction) {
    const auto own = [&](Expr all) { return all ? squeeze(slice(all, 0, direction, direction + 1), {0}) : all; };
    const std::vector<Expr> biases = b ? split(own(b), 0, 2) : std::vector<Expr>(2);
    const Direction with{own(r),
                         biases[1],
                         has_cell_state ? own(call.optional_input(7)) : Expr(),
                         {activations.begin() + direction * std::ssize(usual), activations.end()},
                         call.find<float>("clip")};
    std::vector<Expr> start;
    for (size_t i = 1; i < outputs.size(); ++i) {
      const Expr given = own(relaid(call.optional_input(4 + i)));
      start.push_back(broadcast_to(given ? given : builder.scalar(0, x.dtype()), {x.dim(1), size}, {x}));
    }
    const LoopValues last = run_direction(call, cell, with, fully_connected(x, own(w), biases[0]), start,
                                          way == "reverse" || direction == 1);
    for (const Expr& rows : last.rows) outputs[0].push_back(unsqueeze(rows, {1}));
    for (size_t i = 1; i < outputs.size(); ++i) outputs[i].push_back(unsqueeze(last.state[i - 1], {0}));
  }
  std::vector<Expr> results{outputs[0].empty() ? Expr() : concat(outputs[0], 1)};
  if (results[0] && batch_first) results[0] = transpose(results[0], {2, 0, 1, 3});
  for (size_t i = 1; i < outputs.size(); ++i) results.push_back(relaid(concat(outputs[i], 0)));
  return results;
}

}  // namespace

Lowerings recurrent_lowerings() {
  return {
      {"GRU", [](Call& call) { return lower_recurrent(call, gru_cell, 3, {"Sigmoid", "Tanh"}); }},
      {"LSTM", [](Call& call) { return lower_recurrent(call, lstm_cell, 4, {"Sigmoid", "Tanh", "Tanh"}); }},
      {"RNN", [](Call& call) { return lower_recurrent(call, rnn_cell, 1, {"Tanh"}); }},
  };
}

}  // namespace circlet::from_onnx
