#include "passes/legalize/narrowing.h"

#include <algorithm>
#include <ranges>

#include "ir/analysis/ranges.h"
#include "ir/build/ports.h"
#include "passes/decoder/decoder.h"
#include "passes/finalize/notices.h"
#include "passes/legalize/operands.h"
#include "passes/legalize/patterns.h"
#include "passes/simplify/simplify.h"

namespace circlet {
namespace {

bool is_int64(const Value* value) { return value && value->type.dtype == DType::I64 && !value->type.quantization; }

bool only_adds(Op op) {
  using enum Op;
  return std::ranges::count(std::array{Add, Sub, Neg, Abs, Sum, Cumsum}, op) > 0;
}

/// Whether the low 32 bits of its results follow from those of its data operands.
bool is_modular(Op op) {
  using enum Op;
  return has(op, Trait::MovesData) || std::ranges::count(std::array{Add, Sub, Mul, Neg, Square, Sum, Cumsum, ReduceProd,
                                                                    Pad, PadV2, Fill, Select, SelectV2},
                                                         op) > 0;
}

bool is_narrowing_cast(const Node& node) {
  return node.op == Op::Cast && is_int64(node.inputs[0]) && node.output()->type.dtype == DType::I32;
}

bool is_cast_from_floats(const Node& node) { return node.op == Op::Cast && is_float(node.inputs[0]->type.dtype); }

std::vector<const Value*> int64_data_of(const Node& node) {
  std::vector<const Value*> data;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (is_int64(node.inputs[i]) && is_data_operand(node.op, i)) data.push_back(node.inputs[i]);
  }
  return data;
}

class NarrowingPlan {
 public:
  NarrowingPlan(const Graph& graph, bool can_keep_int64)
      : can_keep_int64_(can_keep_int64), needs_high_bits_(graph.value_count()), is_huge_(graph.value_count()) {
    const std::vector<const Node*> nodes = graph.nodes();
    for (const Output& output : graph.outputs()) needs_high_bits_[output.value->id] = true;
    for (const Node* node : std::views::reverse(nodes)) find_needed_bits(*node);
    for (const Node* node : nodes) decide(*node);
  }

  std::set<const Node*> narrowed;
  /// For the notices: what is narrowed without a proof, what is not narrowed, and the CASTs of outputs that may wrap.
  std::vector<const Node*> trusted, kept, wrapping;

 private:
  bool fits(const Value* value) { return whole_numbers_of(DType::I32).holds(ranges_(*value)); }

  bool needs_high_bits(const Node& node) const {
    return std::ranges::any_of(node.outputs, [&](const Value* result) { return needs_high_bits_[result->id]; });
  }

  void find_needed_bits(const Node& node) {
    const bool passes_low_bits = is_narrowing_cast(node) || (is_modular(node.op) && !needs_high_bits(node));
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (!is_int64(node.inputs[i])) continue;
      // A valid index or dimension fits int32. The bounds of a slice may lie far outside the tensor.
      const bool is_index = node.is_pure() && !is_data_operand(node.op, i);
      if (is_index ? node.op == Op::StridedSlice : !passes_low_bits) needs_high_bits_[node.inputs[i]->id] = true;
    }
  }

  /// Whether the result is taken to fit where its operands do. Ids, masks, positions and dimensions are far from 2^31,
  /// and only a product or a large constant takes them there. A target without int64 also trusts the product of two
  /// computed tensors, such as masks.
  bool is_trusted(const Node& node) {
    constexpr double small = 1 << 24;
    const auto is_large = [&](const Value* x) { return x->constant && !Interval{-small, small}.holds(ranges_(*x)); };
    if (is_cast_from_floats(node)) return !can_keep_int64_ || !needs_high_bits(node);
    const bool joins_masks =
        !can_keep_int64_ && node.op == Op::Mul && !node.inputs[0]->constant && !node.inputs[1]->constant;
    return (only_adds(node.op) || joins_masks || node.output()->symbolic) &&
           std::ranges::none_of(int64_data_of(node), is_large);
  }

  void decide(const Node& node) {
    if (!node.is_pure()) return;
    const std::vector<const Value*> data = int64_data_of(node);
    const bool reads_huge =
        std::ranges::any_of(data, [&](const Value* x) { return x->constant ? !fits(x) : bool{is_huge_[x->id]}; });
    if (is_narrowing_cast(node) && node.output()->output_count > 0 && !fits(data[0])) {
      require<Unsupported>(!reads_huge, "{}: this output depends on a constant that does not fit int32",
                           describe(node));
      wrapping.push_back(&node);
    }
    if (node.op == Op::Cast && !(is_cast_from_floats(node) && is_int64(node.output()))) return;
    const bool gives_int64 = is_int64(node.output());
    if (data.empty() && std::ranges::none_of(concatenated(node.inputs, node.outputs), is_int64)) return;

    const bool operands_fit = std::ranges::all_of(data, [&](const Value* x) { return fits(x); });
    const bool ignores_overflow = is_modular(node.op) && !needs_high_bits(node) && !reads_huge;
    bool results_fit = !gives_int64 || fits(node.output());
    if (operands_fit && !results_fit && is_trusted(node)) {
      const Interval range = ranges_(*node.output()), limits = whole_numbers_of(DType::I32);
      for (const Value* result : node.outputs) {
        ranges_.assume(
            *result, {std::clamp(range.low, limits.low, limits.high), std::clamp(range.high, limits.low, limits.high)});
      }
      if (!ignores_overflow || reaches_output(node)) trusted.push_back(&node);
      results_fit = true;
    }
    if ((operands_fit && results_fit) || ignores_overflow) {
      narrowed.insert(&node);
    } else {
      kept.push_back(&node);
    }
    for (const Value* result : node.outputs) is_huge_[result->id] = reads_huge && !results_fit;
  }

  static bool reaches_output(const Node& node) {
    return std::ranges::any_of(node.output()->uses, [](const Use& use) {
      return is_narrowing_cast(*use.node) && use.node->output()->output_count > 0;
    });
  }

  bool can_keep_int64_;
  RangeAnalysis ranges_{RangeAnalysis::Arithmetic::Exact};
  /// By value id. A huge value follows from a constant beyond int32.
  std::vector<bool> needs_high_bits_, is_huge_;
};

Rewrite compute_in_int32(const Match& m) {
  std::vector<Expr> operands = m.inputs();
  for (size_t i = 0; i < operands.size(); ++i) {
    // Legalization clamps the bounds of a slice before it narrows them.
    const bool is_bound = m.root().op == Op::StridedSlice && i > 0;
    if (is_int64(operands[i].value()) && !is_bound) operands[i] = cast(operands[i], DType::I32);
  }
  Attributes attributes = m.root().attributes;
  for (const Key<DType>& key : {attr::cast_type, attr::index_type, attr::shape_type}) {
    if (attributes[key] == DType::I64) attributes.set(key(DType::I32));
  }
  std::vector<Expr> results = reapplied(m, operands, attributes);
  for (size_t i = 0; i < results.size(); ++i) results[i] = cast(results[i], m.root().outputs[i]->type.dtype);
  return results;
}

}  // namespace

bool narrow_ports(Model& model, PassContext& context) {
  std::vector<std::string> names;
  const std::vector<InputRole> roles = input_roles(model.main());
  for (const PortKind kind : {PortKind::Input, PortKind::Output}) {
    const std::vector<Output> ports = ports_of(model.main(), kind);
    for (size_t i = 0; i < ports.size(); ++i) {
      if (!is_int64(ports[i].value)) continue;
      cast_port(model.main(), kind, i, DType::I32);
      const bool will_go = kind == PortKind::Input && context.options().kv_cache &&
                           (roles[i] == InputRole::Mask || roles[i] == InputRole::Positions);
      if (!will_go) names.push_back(quote(ports[i].name));
    }
  }
  if (!names.empty() && !context.options().narrows_ports()) {
    context.remarks.push_back(
        {Remark::Kind::Notice,
         {},
         fmt::format("the target has no int64, so these inputs and outputs are int32: {}", fmt::join(names, ", "))});
  }
  return !names.empty();
}

bool narrow_arithmetic(Graph& graph, PassContext& context) {
  const bool can_keep_int64 = !context.has_target() || context.target().takes(Op::Cast, DType::I64);
  const NarrowingPlan plan(graph, can_keep_int64);
  if (!plan.trusted.empty())
    notify_of(context, plan.trusted, "int32 takes the place of int64, which is wrong only if a result passes 2^31");
  if (!plan.wrapping.empty()) notify_of(context, plan.wrapping, "the output is int32 now, and wraps if it passes 2^31");
  if (!plan.kept.empty() && can_keep_int64)
    notify_of(context, plan.kept, "int64 stays, since the values may not fit int32");

  const auto is_planned = [&](const Value& y) { return plan.narrowed.contains(y.producer); };
  const Rules rules{{"compute_in_int32", m_any_op().where(is_planned), compute_in_int32}, remove_lossless_cast()};
  return pattern_pass(concatenated(rules, folding_rules()))(graph, context);
}

}  // namespace circlet
