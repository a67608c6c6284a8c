// UNIDIRECTIONAL_SEQUENCE_LSTM, step by step. Each run starts from a state of zeros, as in ONE's interpreter.
#include <algorithm>

#include "ir/verify.h"
#include "passes/one_compat/rules.h"

namespace circlet {
namespace {

/// The positions of its operands.
namespace lstm {

struct Gate {
  size_t weights, recurrence, bias;
  std::optional<size_t> peephole;
};
constexpr Gate input{1, 5, 12, 9}, forget{2, 6, 13, 10}, candidate{3, 7, 14, std::nullopt}, output{4, 8, 15, 11};
constexpr size_t projection = 16, projection_bias = 17, output_state = 18, cell_state = 19;

}  // namespace lstm

constexpr int64_t max_lstm_steps = 4096;

/// Whether no other operator can write to it or see it, and it starts as zeros.
bool is_private_state(const Value* state) {
  if (!state || state->form() != Passthrough::Form::Variable || !state->has_one_use()) return false;
  const auto is_zero = [](double x) { return x == 0; };
  return !state->producer && (!state->constant || std::ranges::all_of(state->constant->load().to_doubles(), is_zero));
}

/// In float32, with whole matrices and without layer normalization, whose operands come after the state.
bool is_plain_lstm(const Node& node, const Graph& graph) {
  const auto is_ordinary_float = [&](const Value* value) {
    return is_ordinary(value, graph) && value->type.dtype == DType::F32;
  };
  const auto fits = [&](size_t operand) {
    const Value* value = node.input(operand);
    if (operand < lstm::output_state) return !value || is_ordinary_float(value);
    if (operand > lstm::cell_state) return !value;
    return is_private_state(value) && value->type.shape.rank() == 2 && std::ranges::count(graph.inputs(), value) == 0;
  };
  const auto has_weights = [&](const lstm::Gate& gate) {
    return node.input(gate.weights) && node.input(gate.recurrence);
  };
  return node.inputs.size() > lstm::cell_state && std::ranges::all_of(iota(0, std::ssize(node.inputs)), fits) &&
         node.inputs[0] && node.inputs[0]->type.shape.rank() == 3 && node.outputs.size() == 1 &&
         is_ordinary_float(node.output()) && !node.attributes[Key<bool>{"diagonal_recurrent_tensors"}] &&
         std::ranges::all_of(std::array{lstm::forget, lstm::candidate, lstm::output}, has_weights) &&
         (has_weights(lstm::input) || !node.input(lstm::input.weights));
}

Expr clipped(Expr x, float bound) { return bound > 0 ? minimum(maximum(x, -bound), bound) : x; }

Rewrite unroll(const Match& m) {
  const Attributes& options = m.root().attributes;
  const int64_t time = options[Key<bool>{"time_major"}] ? 0 : 1;
  const Expr sequence = m.input(0);
  const int64_t steps = sequence.dim(time).value();
  if (steps == 0 || steps > max_lstm_steps) return {};

  Expr hidden = m.builder().filled(m.input(lstm::output_state).shape().extents(), 0);
  Expr cell = m.builder().filled(m.input(lstm::cell_state).shape().extents(), 0);
  std::vector<Expr> results;
  for (const Expr& step : split(sequence, time, steps)) {
    const Expr x = squeeze(step, {time});
    const auto drive = [&](const lstm::Gate& gate) {
      const Expr fed = fully_connected(x, m.input(gate.weights), m.input(gate.bias));
      const Expr total = fed + fully_connected(hidden, m.input(gate.recurrence));
      return gate.peephole && m.input(*gate.peephole) ? total + cell * m.input(*gate.peephole) : total;
    };
    const Expr forget = sigmoid(drive(lstm::forget));
    const Expr admit = m.input(lstm::input.weights) ? sigmoid(drive(lstm::input)) : 1 - forget;
    const Expr added = admit * activate(drive(lstm::candidate), options[attr::activation]);
    cell = clipped(forget * cell + added, options[Key<float>{"cell_clip"}]);
    const Expr emit = sigmoid(drive(lstm::output));
    hidden = emit * activate(cell, options[attr::activation]);
    if (const Expr projection = m.input(lstm::projection)) {
      hidden = fully_connected(hidden, projection, m.input(lstm::projection_bias));
      hidden = clipped(hidden, options[Key<float>{"proj_clip"}]);
    }
    results.push_back(unsqueeze(hidden, {time}));
  }
  const Expr y = concat(results, time);
  return compatible(y.type(), m.result().type()) ? y : Expr();
}

}  // namespace

Rule unroll_lstm() {
  return {"unroll_lstm", m_any_op({Op::Opaque}), [](const Match& m) -> Rewrite {
            const bool is_lstm = op_name(m.root()) == "UNIDIRECTIONAL_SEQUENCE_LSTM";
            return is_lstm && is_plain_lstm(m.root(), m.builder().graph()) ? unroll(m) : Rewrite();
          }};
}

}  // namespace circlet
