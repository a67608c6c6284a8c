// The operators that hold subgraphs.
#include "frontend/onnx/builders/control_flow.h"

#include <limits>

#include "frontend/onnx/builders/dims.h"
#include "frontend/onnx/lowering.h"

namespace circlet::from_onnx {
namespace {

std::vector<Expr> lower_if(Call& call) {
  const auto branch = [&](std::string_view name) {
    return [&call, graph = call.get<Subgraph>(name)] { return call.inline_graph(*graph); };
  };
  return choose(call, call.input(0), branch("then_branch"), branch("else_branch"));
}

/// The outputs of a body: the first `carried` are the state, and the others are rows.
LoopValues state_and_rows(std::span<const Expr> outputs, int64_t carried) {
  require(carried <= std::ssize(outputs), "its body returns {} of the {} tensors carried", outputs.size(), carried);
  return {{outputs.begin(), outputs.begin() + carried}, {outputs.begin() + carried, outputs.end()}};
}

std::vector<Expr> lower_loop(Call& call) {
  Builder& builder = call.builder();
  const auto body = call.get<Subgraph>("body");
  const Expr trips = call.optional_input(0), condition = call.optional_input(1);
  require(trips || condition, "it has neither a trip count nor a condition, so it never ends");
  require(body->inputs.size() >= 2 && !body->outputs.empty(), "its body lacks the counter or the condition");
  // With a condition, the trip count is only a limit.
  const Expr count =
      trips ? one_dim(condition ? saturated(trips) : trips) : builder.ints({std::numeric_limits<int32_t>::max()});
  const LoopValues start{.state = call.inputs(2), .goes_on = condition};
  const LoopValues last = repeat(call, count, start, [&](Expr index, const std::vector<Expr>& state) {
    const std::vector<Expr> outputs =
        call.inline_graph(*body, concatenated({cast(index, DType::I64), builder.scalar(1, DType::Bool)}, state));
    LoopValues next = state_and_rows(std::span(outputs).subspan(1), std::ssize(state));
    if (condition) next.goes_on = outputs[0];
    return next;
  });
  return concatenated(last.state, last.rows);
}

/// One number for each of `count` tensors, 0 by default.
Ints one_for_each(Call& call, std::string_view name, size_t count) {
  const Ints list = call.ints(name, Ints(count, 0));
  require(list.size() == count, "{} has {} elements, not {}", name, list.size(), count);
  return list;
}

std::vector<Expr> lower_scan(Call& call) {
  require<Unsupported>(call.opset() >= 9, "its batched form of opset 8 is not supported");
  const auto body = call.get<Subgraph>("body");
  const std::vector<Expr> inputs = call.inputs();
  const int64_t scanned = call.get<int64_t>("num_scan_inputs");
  require(0 < scanned && scanned <= std::ssize(inputs), "it cannot scan {} of {} inputs", scanned, inputs.size());
  const int64_t carried = std::ssize(inputs) - scanned;
  const Ints axes = one_for_each(call, "scan_input_axes", scanned);
  const Ints backwards = one_for_each(call, "scan_input_directions", scanned);
  const Expr count = dim_of(inputs[carried], axes[0]), final_index = reshape(count - 1, {});
  const auto step = [&](Expr index, std::vector<Expr> arguments) {
    for (int64_t i = 0; i < scanned; ++i) {
      const Expr x = inputs[carried + i];
      require(may_equal(x.dim(axes[i]), inputs[carried].dim(axes[0])), "its scanned inputs differ in length");
      arguments.push_back(gather(x, backwards[i] ? final_index - index : index, axes[i]));
    }
    return state_and_rows(call.inline_graph(*body, arguments), carried);
  };
  LoopValues last = repeat(call, count, {{inputs.begin(), inputs.begin() + carried}}, step);
  const Ints places = one_for_each(call, "scan_output_axes", last.rows.size());
  const Ints prepends = one_for_each(call, "scan_output_directions", last.rows.size());
  for (size_t i = 0; i < last.rows.size(); ++i) {
    const Expr rows = prepends[i] ? slice(last.rows[i], 0, {}, {}, -1) : last.rows[i];
    last.state.push_back(transpose(rows, move_axis(0, places[i], rows.rank())));
  }
  return last.state;
}

}  // namespace

Lowerings control_flow_lowerings() {
  return {
      {"If", lower_if, "Unless the condition is a constant, the outputs of both branches have the same ranks."},
      {"Loop", lower_loop, "What is carried keeps its rank. At most 2^31 - 1 steps."},
      {"Scan", lower_scan, "From opset 9."},
  };
}

}  // namespace circlet::from_onnx
