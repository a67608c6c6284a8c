#include "interpreter/interpreter.h"

#include <map>
#include <ranges>

#include "interpreter/prepared_node.h"
#include "ir/analysis/cost.h"
#include "ir/verify.h"

namespace circlet {
namespace {

struct Instruction {
  const Node* node;
  /// Empty for IF and WHILE, and while its weights are not kept.
  std::optional<PreparedNode> prepared;
  /// The values that nothing reads after it.
  std::vector<size_t> dying;
};

/// A graph, made ready to run.
struct Program {
  const Graph* graph;
  std::vector<Instruction> instructions;
  /// By value id. Each is loaded when it is first read.
  Tensors constants;
  /// Among the instructions, by node id.
  std::vector<size_t> positions;
};

Ints subgraphs_called_by(const Node& node) {
  if (node.op == Op::If) return {node.attributes[attr::then_graph], node.attributes[attr::else_graph]};
  if (node.op == Op::While) return {node.attributes[attr::condition_graph], node.attributes[attr::body_graph]};
  return {};
}

void mark_last_uses(Program& program) {
  std::vector<bool> needed_later(program.graph->value_count());
  for (const Output& output : program.graph->outputs()) needed_later[output.value->id] = true;
  for (Instruction& instruction : std::views::reverse(program.instructions)) {
    for (const Value* value : concatenated(instruction.node->inputs, instruction.node->outputs)) {
      if (!value || needed_later[value->id]) continue;
      needed_later[value->id] = true;
      instruction.dying.push_back(value->id);
    }
  }
}

bool is_true(const Tensor& condition) {
  require(condition.size() == 1, "its condition must have one element, but is {}", condition.type());
  return TypedTensor<bool>(condition)[0];
}

/// Its multiply-adds, and a number of operations for each element that reflects how much more a pass over memory costs.
double work_of(const Node& node, const Tensors& operands) {
  constexpr double cost_of_an_element = 16;
  double elements =
      static_cast<double>(nominal_bytes({DType::U8, node.outputs.empty() ? Shape() : node.output()->type.shape}));
  for (const Tensor& operand : operands)
    elements += has(node.op, Trait::MovesData) && !node.outputs.empty() && node.output()->type.shape.is_static()
                    ? 0
                    : static_cast<double>(operand.size());
  return nominal_multiply_adds(node) + cost_of_an_element * elements;
}

/// The graph was built on the assumption that symbolic dimensions of the same name are equal.
void check_symbolic_dims(const Graph& graph, const Tensors& inputs) {
  std::map<Dim::Terms, int64_t> bindings;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value& input = *graph.inputs()[i];
    for (int64_t axis = 0; axis < inputs[i].rank(); ++axis) {
      const Dim& dim = input.type.shape[axis];
      if (dim.is_static() || !input.is_used()) continue;
      const int64_t extent = inputs[i].extents()[axis], known = bindings.emplace(dim.terms(), extent).first->second;
      if (known == extent) continue;
      fail("input {} has the dimension {} for {}, which is {} elsewhere", quote(input.name), extent,
           quote(to_string(dim)), known);
    }
  }
}

}  // namespace

class Interpreter::Engine {
 public:
  Engine(const Model& model, const InterpreterOptions& options) : model_(model), options_(options), runtime_(options) {
    verify(model);
    prepare(static_cast<int64_t>(options.graph));
  }

  Tensors run_main(Tensors inputs, const Observer& after, const Observer& before) {
    Program& main = programs_.at(static_cast<int64_t>(options_.graph));
    const size_t count = main.graph->inputs().size();
    require(inputs.size() == count, "the model takes {} inputs, not {}", count, inputs.size());
    for (Tensor& input : inputs) input = as_held(std::move(input));
    check_inputs(*main.graph, inputs);
    check_symbolic_dims(*main.graph, inputs);
    subgraph_instructions_ = loop_depth_ = 0;
    Tensors outputs = run(main, inputs, after, before);
    runtime_.memory.trim();
    return outputs;
  }

  Tensors run_node(const Node& node, Tensors operands, const Observer& before) {
    Program& main = programs_.at(static_cast<int64_t>(options_.graph));
    subgraph_instructions_ = loop_depth_ = 0;
    return run(main, main.instructions[main.positions.at(node.id)], std::move(operands), before);
  }

 private:
  /// Recurses only over the nesting of subgraphs, which `verify` bounds.
  void prepare(int64_t index) {
    if (programs_.contains(index)) return;
    const Graph& graph = model_.graphs.at(index);
    Program& program =
        programs_[index] = {&graph, {}, Tensors(graph.value_count()), std::vector<size_t>(graph.node_count())};
    for (const Node* node : graph.nodes()) {
      program.positions[node->id] = program.instructions.size();
      Instruction& instruction = program.instructions.emplace_back(node);
      in_context([&] { return describe(*node); },
                 [&] {
                   const Ints callees = subgraphs_called_by(*node);
                   for (const int64_t callee : callees) prepare(callee);
                   if (callees.empty() && options_.keeps_weights) instruction.prepared.emplace(*node, runtime_);
                 });
      if (node == options_.last_node) break;
    }
    mark_last_uses(program);
  }

  Tensor as_held(Tensor tensor) const {
    if (const DType held = runtime_.held_as(tensor.dtype()); tensor && held != tensor.dtype())
      return tensor.converted(held);
    return tensor;
  }

  void check_inputs(const Graph& graph, const Tensors& inputs) const {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Value& input = *graph.inputs()[i];
      if (runtime_.fits(inputs[i], input.type)) continue;
      fail("input {} must be {}, but is {}", quote(input.name), input.type, inputs[i].type());
    }
  }

  Tensor fetch(Program& program, Tensor computed, const Value& value) const {
    if (computed) return computed;
    if (!value.constant) fail<Unsupported>("{} is a variable, and the interpreter keeps no state", quote(value.name));
    const Tensor constant = program.constants[value.id] ? program.constants[value.id] : value.constant->load();
    if (options_.keeps_weights) program.constants[value.id] = constant;
    if (constant.dtype() != value.type.dtype) fail<Unsupported>("{} has the type {}", quote(value.name), value.type);
    return as_held(constant);
  }

  Tensors run(Program& program, const Tensors& inputs, const Observer& after = {}, const Observer& before = {}) {
    const Graph& graph = *program.graph;
    Tensors values(graph.value_count());
    for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs()[i]->id] = inputs[i];
    for (Instruction& instruction : program.instructions) {
      const Node& node = *instruction.node;
      Tensors operands(node.inputs.size());
      for (size_t i = 0; i < operands.size(); ++i) operands[i] = node.inputs[i] ? values[node.inputs[i]->id] : Tensor();
      Tensors results = in_context([&] { return describe(node); },
                                   [&] { return run(program, instruction, std::move(operands), before); });
      if (after) after(node, results);
      for (size_t i = 0; i < results.size(); ++i) values[node.outputs[i]->id] = std::move(results[i]);
      for (const size_t id : instruction.dying) values[id] = {};
      if (&node == options_.last_node) return {};
    }
    Tensors outputs;
    for (const Output& output : graph.outputs())
      outputs.push_back(fetch(program, values[output.value->id], *output.value));
    return outputs;
  }

  Tensors run(Program& program, Instruction& instruction, Tensors operands, const Observer& before) {
    const Node& node = *instruction.node;
    if (!instruction.prepared && subgraphs_called_by(node).empty()) {
      // The last one is dropped only now, since it may have the same weights.
      instruction.prepared.emplace(node, runtime_);
      if (Instruction* const last = std::exchange(last_prepared_, &instruction)) last->prepared.reset();
    }
    for (size_t i = 0; i < operands.size(); ++i) {
      if (!node.inputs[i] || (instruction.prepared && instruction.prepared->has_packed(i))) continue;
      operands[i] = fetch(program, std::move(operands[i]), *node.inputs[i]);
    }
    if (before) before(node, operands);
    if (loop_depth_ > 0 && instruction.prepared) loop_work_ += work_of(node, operands);
    Tensors results =
        instruction.prepared ? instruction.prepared->run(std::move(operands)) : run_control(node, operands);
    // Later nodes were prepared for the declared types.
    for (size_t i = 0; i < results.size(); ++i) {
      const Type& declared = node.outputs[i]->type;
      if (runtime_.fits(results[i], declared)) continue;
      fail("its result is {}, but is declared as {}", results[i].type(), declared);
    }
    return results;
  }

  Tensors run_control(const Node& node, Tensors operands) {
    const auto call = [&](const Key<int64_t>& subgraph, const Tensors& arguments) {
      Program& callee = programs_.at(node.attributes[subgraph]);
      subgraph_instructions_ += 1 + std::ssize(callee.instructions);
      require<Unsupported>(subgraph_instructions_ <= options_.max_subgraph_instructions,
                           "it does not end within {} instructions in subgraphs", options_.max_subgraph_instructions);
      check_inputs(*callee.graph, arguments);
      return run(callee, arguments);
    };
    if (node.op == Op::If) {
      return call(is_true(operands[0]) ? attr::then_graph : attr::else_graph, {operands.begin() + 1, operands.end()});
    }
    if (loop_depth_++ == 0) loop_work_ = 0;
    while (is_true(call(attr::condition_graph, operands)[0])) {
      require<Unsupported>(loop_work_ <= options_.max_loop_work,
                           "it does not end within {:g} operations: --max_loop_work allows more",
                           options_.max_loop_work);
      operands = call(attr::body_graph, operands);
    }
    --loop_depth_;
    return operands;
  }

  const Model& model_;
  InterpreterOptions options_;
  Runtime runtime_;
  int64_t subgraph_instructions_ = 0, loop_depth_ = 0;
  /// Since the outermost WHILE that is running began.
  double loop_work_ = 0;
  /// The graphs that the main one can reach, by position.
  std::map<int64_t, Program> programs_;
  /// If weights are not kept.
  Instruction* last_prepared_ = nullptr;
};

Interpreter::Interpreter(const Model& model, InterpreterOptions options)
    : engine_(std::make_unique<Engine>(model, options)) {}

Interpreter::~Interpreter() = default;

Tensors Interpreter::run(const Tensors& inputs, const Observer& after, const Observer& before) {
  return engine_->run_main(inputs, after, before);
}

Tensors Interpreter::run_node(const Node& node, Tensors operands, const Observer& before) {
  return in_context([&] { return describe(node); },
                    [&] { return engine_->run_node(node, std::move(operands), before); });
}

}  // namespace circlet
