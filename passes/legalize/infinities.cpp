// Restoring every infinity would multiply the cost of all arithmetic. So a backward analysis finds where one would be
// observed, and a forward one where one is likely. Neither looks through a layer with weights or a matrix product.
#include "passes/legalize/infinities.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>
#include <set>
#include <unordered_map>

#include "ir/analysis/constants.h"
#include "passes/engine/rule.h"
#include "passes/legalize/operands.h"

namespace circlet {
namespace {

constexpr double largest_float = std::numeric_limits<float>::max();

bool is_among(Op op, std::initializer_list<Op> ops) { return std::ranges::count(ops, op) > 0; }

/// Whether the analyses look through it.
bool is_transparent(Op op) {
  using enum Op;
  return has(op, Trait::Elementwise) || has(op, Trait::MovesData) || has(op, Trait::Reduces) ||
         is_among(op, {Pad, PadV2, Fill, Cumsum, Softmax, LogSoftmax});
}

bool has_bounded_result(Op op) {
  using enum Op;
  return is_among(op, {Tanh, Logistic, Erf, Sign, Relu6, Relu0To1, ReluN1To1, Sin, Cos, Softmax});
}

bool makes_nan_of_infinity(Op op) {
  using enum Op;
  return is_among(op, {Add, Sub, Mul, Div, FloorDiv, FloorMod, SquaredDifference, Sin, Cos, Gelu, HardSwish, Sum, Mean,
                       ReduceProd, Cumsum, Softmax, LogSoftmax});
}

/// What becomes of a value.
struct Observers {
  /// It is given out, or compared with another tensor, or a lowering treats it apart if it is infinite.
  bool output = false;
  bool nan_test = false;
  /// A test gives another answer for an infinity than for the largest float.
  bool any_test = false;
  /// It is tested for being infinite.
  bool infinity_test = false;

  void add(const Observers& more) {
    output |= more.output;
    nan_test |= more.nan_test;
    any_test |= more.any_test;
    infinity_test |= more.infinity_test;
  }
};

Observers observers_in_comparison(const Node& node, size_t operand) {
  const Value& other = *node.inputs[1 - operand];
  if (&other == node.inputs[operand]) return {.nan_test = true};
  if (!other.constant) return {.output = true};
  const bool is_infinite = std::isinf(uniform_value(other).value_or(0));
  return {.any_test = is_infinite, .infinity_test = is_infinite && has(node.op, Trait::Commutative)};
}

Observers observers_of_operand(const Node& node, size_t operand, Observers results) {
  using enum Op;
  if (is_among(node.op, {Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual})) {
    return observers_in_comparison(node, operand);
  }
  if (node.op == If || node.op == While) return {.output = true};
  if (!is_transparent(node.op)) return {};
  // Lowerings test x - x to find whether x is finite.
  results.output |= node.op == Sub && node.inputs[0] == node.inputs[1];
  // These give the same for an infinity as for the largest float, or NaN.
  if (has_bounded_result(node.op) || node.op == Exp) results = {.nan_test = results.nan_test};
  results.any_test |= results.nan_test && makes_nan_of_infinity(node.op);
  return results;
}

/// By value id.
std::vector<Observers> find_observers(const Graph& graph, const std::vector<const Node*>& nodes) {
  std::vector<Observers> observers(graph.value_count());
  for (const Output& output : graph.outputs()) observers[output.value->id].output = is_float(output.value->type.dtype);
  for (const Node* node : std::views::reverse(nodes)) {
    Observers results;
    for (const Value* result : node->outputs) results.add(observers[result->id]);
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      const Value* input = node->inputs[i];
      if (input && is_float(input->type.dtype)) observers[input->id].add(observers_of_operand(*node, i, results));
    }
  }
  return observers;
}

/// The likeliest way for an infinity to get into a value.
enum class InfinitySource : uint8_t {
  Overflow,
  Data,  ///< An input holds it, or a function has a pole there.
  Constant,
};

bool holds_number(const Value& value, bool (*test)(double)) {
  return value.constant && std::ranges::any_of(value.constant->load().to_doubles(), test);
}

/// Whether a divisor is neither a constant without zeros nor has an epsilon added, as in a normalization.
bool may_vanish(const Value* x) {
  if (x->constant) return holds_number(*x, [](double number) { return number == 0; });
  if (x->producer && x->producer->op == Op::Sqrt) x = x->producer->inputs[0];
  return !x->producer || x->producer->op != Op::Add || std::ranges::none_of(x->producer->inputs, [](const Value* term) {
    const double epsilon = constant_scalar(*term).value_or(0);
    return 0 < epsilon && epsilon < 0.01;
  });
}

/// Whether the result is a mask that leaves some element of each row of a softmax, which then ignores the others.
bool leaves_each_row_an_element(const Value& sum, const Value& mask) {
  const auto is_softmax = [](const Use& use) { return use.node->op == Op::Softmax; };
  if (!mask.constant || mask.constant->extents().empty() || sum.producer->op != Op::Add) return false;
  if (sum.output_count > 0 || !std::ranges::all_of(sum.uses, is_softmax)) return false;
  const std::vector<double> elements = mask.constant->load().to_doubles();
  const int64_t length = mask.constant->extents().back();
  for (auto row = elements.begin(); row != elements.end(); row += length) {
    if (!(std::abs(*std::max_element(row, row + length)) < largest_float)) return false;
  }
  return true;
}

Expr is_saturated(Expr y) { return equal(abs(y), largest_float); }

/// Whether `is_saturated` is already applied to it.
bool is_restored(const Value& y) {
  const auto is_test = [](const Use& use) {
    return use.node->op == Op::Equal && constant_scalar(*use.node->inputs[1 - use.operand]) == largest_float;
  };
  return std::ranges::any_of(y.uses, [&](const Use& use) {
    return use.node->op == Op::Abs && std::ranges::any_of(use.node->output()->uses, is_test);
  });
}

/// For ADD and SUB: the infinities of these operands replace what they were clamped to.
Expr with_infinite_terms(const Match& m, Expr y, const Ints& terms) {
  const Expr saturated = is_saturated(y);
  for (const int64_t i : terms) {
    const Expr term = m.root().op == Op::Sub && i == 1 ? -m.input(i) : m.input(i);
    y = select(saturated & (abs(term) > largest_float), term, y);
  }
  return y;
}

/// The largest float stands for an infinity, unless it came in as an operand, as a finite mask does.
Expr with_saturation_undone(const Match& m, Expr y) {
  Expr is_infinite = is_saturated(y);
  if (has(m.root().op, Trait::Elementwise)) {
    Expr largest;
    for (const Expr& x : m.inputs()) largest = largest ? maximum(largest, abs(x)) : abs(x);
    is_infinite = is_infinite & not_equal(largest, largest_float);
  }
  return select(is_infinite, select(y > 0, y.builder().scalar(INFINITY), -INFINITY), y);
}

/// A REDUCE_MAX that starts from the lowest float gives that for a row of -inf, and for a row of finite masks too.
Expr with_empty_rows(const Match& m, Expr y) {
  const Expr is_present = cast(not_equal(m.input(0), -INFINITY), DType::F32);
  return select(reapplied(m, {is_present, m.input(1)})[0] > 0, y, -INFINITY);
}

bool has_empty_rows(const Value& y) {
  const Node* reader = y.has_one_use() ? y.uses[0].node : nullptr;
  return reader && reader->op == Op::SelectV2 && constant_scalar(*reader->inputs[2]) == -INFINITY;
}

/// XNNPACK's approximations give a number for the EXP or the LOG of a NaN and the LOG of infinity, and NaN for
/// RSQRT(0).
Expr with_special_values(Op op, Expr x, Expr y) {
  if (op == Op::Rsqrt) return select(equal(x, 0), y.builder().scalar(INFINITY), y);
  return select(op == Op::Exp ? equal(x, x) : x < INFINITY, y, x);
}

bool is_guarded(const Value& y) {
  if (!y.has_one_use() || y.uses[0].node->op != Op::SelectV2) return false;
  const Node* test = y.uses[0].node->inputs[0]->producer;
  return test && test->input(0) == y.producer->inputs[0];
}

/// Decides which nodes to restore.
class RestorationPlan {
 public:
  RestorationPlan(const Graph& graph, const Target& target) : sources_(graph.value_count()) {
    const std::vector<const Node*> nodes = graph.nodes();
    observers_ = find_observers(graph, nodes);
    for (const Value* input : graph.inputs()) sources_[input->id] = InfinitySource::Data;
    for (const Node* node : nodes) {
      const auto is_observed = [&](const Value* y) {
        return observers_[y->id].output || observers_[y->id].any_test || observers_[y->id].nan_test;
      };
      if (std::ranges::none_of(node->outputs, is_observed)) continue;
      const InfinitySource source = source_of_results(*node);
      for (const Value* result : node->outputs) sources_[result->id] = source;
      if (target.wants("guard_special_values") && meets_special_values(*node)) guarded.insert(node->id);
      const bool saturates = std::ranges::count(target.saturating_ops, node->op) > 0;
      const Observers& observers = observers_[node->output()->id];
      if (!saturates || !(observers.output || observers.any_test)) continue;
      if (node->output()->type.dtype == DType::F32 && !is_restored(*node->output())) decide(*node);
    }
  }

  /// By node id: the operands for `with_infinite_terms`, or none for `with_saturation_undone`.
  std::unordered_map<size_t, Ints> terms;
  /// The ids of the nodes for `with_special_values`.
  std::set<size_t> guarded;

 private:
  InfinitySource source_of(const Value* value) {
    if (!value || !is_float(value->type.dtype)) return InfinitySource::Overflow;
    std::optional<InfinitySource>& known = sources_[value->id];
    if (!known) {
      const bool is_infinite = holds_number(*value, [](double number) { return std::isinf(number); });
      known = is_infinite ? InfinitySource::Constant : InfinitySource::Overflow;
    }
    return *known;
  }

  InfinitySource source_of_results(const Node& node) {
    using enum Op;
    if (is_among(node.op, {Exp, Pow, If, While})) return InfinitySource::Data;
    // An embedding table is not worth reading.
    const bool is_embedding = node.op == Gather && node.inputs[0]->constant && node.inputs[0]->type.shape.rank() > 1;
    if (!is_transparent(node.op) || has_bounded_result(node.op) || is_embedding) return InfinitySource::Overflow;
    const bool has_pole = is_among(node.op, {Div, Log, Rsqrt}) && may_vanish(node.inputs.back());
    InfinitySource source = has_pole ? InfinitySource::Data : InfinitySource::Overflow;
    for (const Value* input : node.inputs) {
      // An infinite bound only says that there is none.
      const bool is_bound = is_among(node.op, {Maximum, Minimum}) && constant_scalar(*input);
      if (!is_bound) source = std::max(source, source_of(input));
    }
    return source;
  }

  bool meets_special_values(const Node& node) {
    if (!is_among(node.op, {Op::Exp, Op::Log, Op::Rsqrt}) || node.is_quantized() || is_guarded(*node.output()))
      return false;
    return node.op == Op::Rsqrt ? may_vanish(node.inputs[0]) : source_of(node.inputs[0]) != InfinitySource::Overflow;
  }

  void decide(const Node& node) {
    const Value& y = *node.output();
    const Observers& observers = observers_[y.id];
    const InfinitySource least = observers.any_test ? InfinitySource::Data : InfinitySource::Constant;
    if (node.op == Op::ReduceMax) {
      if (observers.any_test && source_of(&y) >= least && !has_empty_rows(y)) terms[node.id] = {};
    } else if ((node.op == Op::Add || node.op == Op::Sub) && !observers.infinity_test) {
      Ints infinite{0, 1};
      std::erase_if(infinite, [&](int64_t i) { return source_of(node.inputs[i]) < least; });
      const bool is_harmless = infinite.size() == 1 && leaves_each_row_an_element(y, *node.inputs[infinite[0]]);
      if (!infinite.empty() && !is_harmless) terms[node.id] = infinite;
    } else if (observers.infinity_test || source_of(&y) >= least) {
      terms[node.id] = {};
      sources_[y.id] = InfinitySource::Constant;
    }
  }

  std::vector<Observers> observers_;
  std::vector<std::optional<InfinitySource>> sources_;
};

}  // namespace

bool restore_infinities(Graph& graph, PassContext& context) {
  const RestorationPlan plan(graph, context.target());
  if (plan.terms.empty() && plan.guarded.empty()) return false;
  const auto is_planned = [&](const Value& y) {
    return plan.terms.contains(y.producer->id) || plan.guarded.contains(y.producer->id);
  };
  const auto restore = [&](const Match& m) -> Rewrite {
    const Expr y = reapplied(m, m.inputs())[0];
    if (plan.guarded.contains(m.root().id)) return with_special_values(m.root().op, m.input(0), y);
    if (m.root().op == Op::ReduceMax) return with_empty_rows(m, y);
    const Ints& terms = plan.terms.at(m.root().id);
    return terms.empty() ? with_saturation_undone(m, y) : with_infinite_terms(m, y, terms);
  };
  return pattern_pass({{"restore_infinities", m_any_op().where(is_planned), restore}})(graph, context);
}

}  // namespace circlet
