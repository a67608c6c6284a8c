#include "frontend/onnx/builders/control_flow.h"

#include "frontend/onnx/builders/dims.h"
#include "frontend/onnx/builders/sequences.h"
#include "frontend/onnx/builders/subgraph_builder.h"

namespace circlet::from_onnx {
namespace {

std::vector<Expr> add_call(Builder& builder, Op op, const std::vector<Expr>& arguments, const Attributes& attributes,
                           const std::vector<Type>& results) {
  Node node{.op = op, .attributes = attributes};
  for (const Expr& argument : arguments) node.inputs.push_back(argument.value());
  return builder.add_declared(std::move(node), results);
}

/// The axes along which two tensors that stand for each other may differ.
Ints differing_axes(const Type& a, const Type& b) {
  require(a.dtype == b.dtype, "a tensor is {} on one path and {} on another", a, b);
  require<Unsupported>(a.shape.rank() == b.shape.rank(), "a rank depends on the data: {} or {}", a, b);
  Ints axes = iota(0, a.shape.rank());
  std::erase_if(axes, [&](int64_t axis) { return a.shape[axis] == b.shape[axis]; });
  return axes;
}

Type unknown_along(Type type, const Ints& axes) {
  for (const int64_t axis : axes) type.shape[axis] = Dim::unknown();
  return type;
}

bool is_surely(Expr condition, bool truth) {
  return condition ? condition.is_constant() && (condition.scalar() != 0) == truth : truth;
}

/// Nothing if the number of steps turns out to depend on the data, or to be zero.
std::optional<LoopValues> unrolled(Builder& builder, int64_t count, LoopValues now, const LoopBody& body) {
  std::vector<std::vector<Expr>> rows;
  int64_t steps = 0;
  for (; steps < count && !is_surely(now.goes_on, false); ++steps) {
    if (!is_surely(now.goes_on, true)) return std::nullopt;
    now = body(builder.scalar(static_cast<double>(steps), DType::I32), now.state);
    rows.resize(now.rows.size());
    for (size_t i = 0; i < rows.size(); ++i) rows[i].push_back(unsqueeze(now.rows[i], {0}));
  }
  if (steps == 0) return std::nullopt;
  for (size_t i = 0; i < rows.size(); ++i) now.rows[i] = concat(rows[i], 0);
  return now;
}

/// Builds one WHILE and its subgraphs.
class WhileLoop {
 public:
  WhileLoop(Call& call, Expr count) : call_(call), builder_(call.builder()), subgraph_(call.import()), count_(count) {}

  LoopValues build(const LoopValues& start, const LoopBody& body) {
    const Expr index = subgraph_.parameter({DType::I32}), goes_on = subgraph_.parameter({DType::Bool});
    const LoopValues next = settle_state(start.state, [&](const auto& state) { return body(index, state); });
    const size_t steps = carry(index, index + 1, [&] { return builder_.scalar(0, DType::I32); });
    Expr condition = index < reshape(count_, {});
    const bool is_counted = is_surely(start.goes_on, true) && is_surely(next.goes_on, true);
    if (!is_counted) {
      carry(goes_on, as_flag(next.goes_on), [&] { return as_flag(start.goes_on); });
      condition = condition & goes_on;
    }
    std::vector<Reader> stacks;
    for (const Expr& row : next.rows) {
      stacks.push_back(is_counted && has_outer_dims(row) ? fill_in(row, index) : append(row, steps));
    }
    const std::vector<Expr> finals = finish(condition);
    LoopValues result{{finals.begin(), finals.begin() + std::ssize(start.state)}};
    for (const Reader& stack : stacks) result.rows.push_back(stack(finals));
    return result;
  }

 private:
  /// Makes a result from the last values of all that is carried.
  using Reader = std::function<Expr(const std::vector<Expr>& finals)>;

  Expr as_flag(Expr condition) const { return condition ? reshape(condition, {}) : builder_.scalar(1, DType::Bool); }

  /// Returns its position. `first` is called once the body has been extracted, since it builds outside the loop.
  size_t carry(Expr parameter, Expr next, std::function<Expr()> first, const Ints& varying = {}) {
    parameters_.push_back(parameter);
    nexts_.push_back(next);
    firsts_.push_back(std::move(first));
    final_types_.push_back(unknown_along(parameter.type(), varying));
    return parameters_.size() - 1;
  }

  /// Rebuilds the body with more dynamic dimensions each time, until the state's shapes are loop-invariant.
  template <class Body>
  LoopValues settle_state(const std::vector<Expr>& firsts, const Body& body) {
    for (std::vector<Ints> varying(firsts.size());; subgraph_.abandon()) {
      std::vector<Expr> state;
      for (size_t i = 0; i < firsts.size(); ++i) {
        state.push_back(subgraph_.parameter(unknown_along(firsts[i].type(), varying[i])));
      }
      LoopValues next = body(state);
      const std::vector<Ints> assumed = varying;
      for (size_t i = 0; i < state.size(); ++i) {
        varying[i] = resolve_axes(concatenated(varying[i], differing_axes(state[i].type(), next.state[i].type())),
                                  state[i].rank());
      }
      if (varying != assumed) continue;
      for (size_t i = 0; i < state.size(); ++i) {
        carry(state[i], next.state[i], [first = firsts[i]] { return first; }, varying[i]);
      }
      return next;
    }
  }

  /// Whether the shape of `row` and the number of steps are known before the loop.
  bool has_outer_dims(Expr row) const {
    std::vector<Expr> outer = subgraph_.captures({row});
    for (const Value* input : builder_.graph().inputs()) outer.push_back(builder_(input));
    return known_dim(count_).value_or(-1).is_non_negative() &&
           if_dims_available([&] { return sizes_of(builder_, row.shape(), outer); });
  }

  /// Each step writes its row into a tensor that has its full shape from the start.
  Reader fill_in(Expr row, Expr index) {
    const Type type = row.type().with(concatenated(Shape{known_dim(count_).value_or(0)}, row.shape()));
    const Expr stack = subgraph_.parameter(type);
    const auto zeros = [this, type, sources = subgraph_.captures({row}), shape = row.shape()] {
      const Expr sizes = concat({count_, sizes_of(builder_, shape, sources)}, 0);
      return builder_.add(Op::Fill, {sizes, builder_.scalar(0, type.dtype)});
    };
    const size_t at = carry(stack, select(equal(positions(stack, 0), index), unsqueeze(row, {0}), stack), zeros);
    return [at](const std::vector<Expr>& finals) { return finals[at]; };
  }

  /// Each step lengthens a vector. That starts with a spare element, since runtimes mishandle empty constants.
  Reader append(Expr row, size_t steps) {
    const Expr list = subgraph_.parameter(row.type().with({Dim::unknown()}));
    const size_t elements = carry(list, concat({list, reshape(row, {-1})}, 0),
                                  [=, this] { return builder_.filled({1}, 0, row.dtype()); }, {0});
    Ints first_sizes{1}, dynamic_axes{0};
    for (const Dim& size : row.shape()) {
      if (!size.is_static()) dynamic_axes.push_back(std::ssize(first_sizes));
      first_sizes.push_back(size.is_static() ? size.value() : 0);
    }
    const Shape one_row = concatenated(Shape{1}, row.shape());
    const Expr measured = sizes_of(builder_, one_row, {row});
    const size_t sizes =
        carry(subgraph_.parameter(measured.type()), measured, [=, this] { return builder_.ints(first_sizes); });
    const Type type = unknown_along(row.type().with(one_row), dynamic_axes);
    return [=, this](const std::vector<Expr>& finals) {
      const Expr shape =
          finals[sizes] + builder_.ints(concatenated(Ints{1}, Ints(row.rank(), 0))) * (finals[steps] - 1);
      return add_call(builder_, Op::Reshape, {slice(finals[elements], 0, 1, {}), shape}, {}, {type})[0];
    };
  }

  std::vector<Expr> finish(Expr condition) {
    for (const Expr& outer : subgraph_.captures(concatenated(nexts_, {condition}))) {
      carry(outer, outer, [outer] { return outer; });
    }
    const Attributes graphs{
        attr::condition_graph(subgraph_.extract(call_.name() + "/condition", parameters_, {condition})),
        attr::body_graph(subgraph_.extract(call_.name() + "/body", parameters_, nexts_))};
    subgraph_.erase();
    std::vector<Expr> arguments;
    for (const auto& first : firsts_) arguments.push_back(first());
    return add_call(builder_, Op::While, arguments, graphs, final_types_);
  }

  Call& call_;
  Builder& builder_;
  SubgraphBuilder subgraph_;
  Expr count_;
  /// For each value that is carried from step to step.
  std::vector<Expr> parameters_, nexts_;
  std::vector<std::function<Expr()>> firsts_;
  std::vector<Type> final_types_;
};

}  // namespace

std::vector<Expr> choose(Call& call, Expr condition, const Branch& if_true, const Branch& if_false) {
  require(condition.dtype() == DType::Bool && may_equal(condition.shape().elements(), 1),
          "its condition must be one bool, but is {}", condition.type());
  if (condition.is_constant()) return is_surely(condition, true) ? if_true() : if_false();
  const SubgraphBuilder subgraph(call.import());
  const std::vector<Expr> yes = if_true(), no = if_false();
  require_no_sequence(call.import(), concatenated(yes, no));
  require(yes.size() == no.size(), "one branch has {} outputs, the other {}", yes.size(), no.size());
  std::vector<Type> types;
  for (size_t i = 0; i < yes.size(); ++i) {
    types.push_back(unknown_along(yes[i].type(), differing_axes(yes[i].type(), no[i].type())));
  }
  std::vector<Expr> captured = subgraph.captures(concatenated(yes, no));
  // ONE imports no IF that has only its condition.
  if (captured.empty()) captured.push_back(condition);
  const Attributes graphs{attr::then_graph(subgraph.extract(call.name() + "/then", captured, yes)),
                          attr::else_graph(subgraph.extract(call.name() + "/else", captured, no))};
  subgraph.erase();
  return add_call(call.builder(), Op::If, concatenated({condition}, captured), graphs, types);
}

LoopValues repeat(Call& call, Expr count, const LoopValues& start, const LoopBody& body) {
  // Unrolling nested loops multiplies the node count.
  constexpr int64_t crowded = 1 << 15;
  if (count.is_constant() && count.ints()[0] <= max_unrolled_steps && call.import().inlined_nodes < crowded) {
    const SubgraphBuilder attempt(call.import());
    if (std::optional<LoopValues> result = unrolled(call.builder(), count.ints()[0], start, body)) return *result;
    attempt.abandon();
  }
  require_no_sequence(call.import(), start.state);
  return WhileLoop(call, count).build(start, body);
}

}  // namespace circlet::from_onnx
