// Normalizations are found here by their rough structure, and not by the passes' matcher, which is under test.
#include "compare/matching/norm_probes.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "compare/inputs/input_generator.h"
#include "ir/analysis/constants.h"
#include "ir/ops/normalization.h"

namespace circlet {
namespace {

/// Bounds each walk through a normalization, so that the search is linear in the size of the graph.
constexpr size_t max_norm_nodes = 32;

bool only_rearranges(const Node& node) {
  return node.op == Op::Reshape || node.op == Op::Transpose || node.op == Op::Squeeze || node.op == Op::ExpandDims;
}

/// A rewrite drops such a node, and its result's name with it.
bool does_nothing(const Node& node) {
  const bool scales = node.op == Op::Mul || node.op == Op::Div, shifts = node.op == Op::Add || node.op == Op::Sub;
  return (scales || shifts) && uniform_value(*node.inputs[1]) == (scales ? 1 : 0);
}

bool takes_root(const Node& node) {
  if (node.op == Op::Pow) return std::abs(uniform_value(*node.inputs[1]).value_or(0)) == 0.5;
  return node.op == Op::Sqrt || node.op == Op::Rsqrt;
}

/// Its first operand that is not constant, or else its last.
const Value* data_operand(const Node& node) {
  return *std::find_if(node.inputs.begin(), node.inputs.end() - 1, [](const Value* x) { return x && !x->constant; });
}

/// What the reduction under a root reads.
const Value* reduced_under(const Node& root) {
  const Node* node = &root;
  for (size_t depth = 0; node && depth < max_norm_nodes; ++depth, node = data_operand(*node)->producer) {
    if (node->op == Op::Mean || node->op == Op::Sum) return node->inputs[0];
    if (!has(node->op, Trait::Elementwise) && !only_rearranges(*node)) break;
  }
  return nullptr;
}

bool squares(const Node& node) {
  return node.op == Op::Square || node.op == Op::SquaredDifference || node.op == Op::Pow || node.op == Op::Mul;
}

bool subtracts_statistic(const Node& node) {
  return node.op == Op::Sub && !node.inputs[1]->constant &&
         node.inputs[1]->type.shape.elements() != node.output()->type.shape.elements();
}

/// The tensors that can be taken for the input of the normalization anchored at `node`, the earliest first.
/// None if it is no such node.
std::vector<const Value*> norm_inputs(const Node& node) {
  const bool is_fused = has(node.op, Trait::Normalizes);
  if ((!is_fused && !takes_root(node)) || node.is_quantized()) return {};
  std::vector<const Value*> inputs;
  bool is_before_square = is_fused;
  for (const Value* x = is_fused ? node.inputs[0] : reduced_under(node); x && inputs.size() < max_norm_nodes;) {
    if (is_before_square) inputs.insert(inputs.begin(), x);
    const Node* producer = x->producer;
    if (!producer) break;
    const bool passes_on = only_rearranges(*producer) || does_nothing(*producer) || producer->op == Op::Cast;
    if (!passes_on && !subtracts_statistic(*producer)) {
      if (is_before_square || !squares(*producer)) break;
      is_before_square = true;
    }
    x = data_operand(*producer);
  }
  std::erase_if(inputs, [](const Value* x) { return !is_float(x->type.dtype) || x->constant; });
  return inputs;
}

/// The first `count` values that depend on the elements of `start`, the nearest first, beginning with itself.
std::vector<const Value*> descendants_of(const Value* start, size_t count) {
  std::vector<const Value*> values{start};
  std::unordered_set<const Node*> seen;
  for (size_t next = 0; next < values.size() && values.size() < count; ++next) {
    for (const Use& use : values[next]->uses) {
      if (use.node->op == Op::Shape || !seen.insert(use.node).second) continue;
      values.insert(values.end(), use.node->outputs.begin(), use.node->outputs.end());
    }
  }
  return values;
}

const TensorMatch* translated(const MatchedTensors& matches, const Value* value) {
  const TensorMatch* match = matches.of(value);
  return match && match->mapping.translates() ? match : nullptr;
}

/// What the path from `entry` to `exit` reads besides. Empty unless that is only shapes and parameters: a tensor as
/// large as the entry could be a copy of the entry, which would not change with it.
std::optional<std::vector<const Value*>> side_inputs(const MatchedTensors& matches, const TensorMatch& entry,
                                                     const TensorMatch& exit, Side side) {
  const std::vector<const Value*> following = descendants_of(entry.in(side), 8 * max_norm_nodes);
  const auto follows = [&](const Value* value) { return std::ranges::count(following, value) > 0; };
  if (!follows(exit.in(side))) return std::nullopt;
  const auto stops_at = [&](const Value* value) { return value == entry.in(side) || !follows(value); };
  std::vector<const Value*> sources = ancestry_of(exit.in(side), stops_at).sources;
  std::erase(sources, entry.in(side));
  const auto can_freeze = [&](const Value* value) {
    const Tensor tensor = matches.small_tensor(value);
    return tensor && (!is_float(tensor.dtype()) || tensor.size() < product(entry.mapping.extents_a));
  };
  return std::ranges::all_of(sources, can_freeze) ? std::optional(sources) : std::nullopt;
}

/// Where B has folded a scale and shift into the next layer, the reproducer includes that layer.
std::optional<Reproducer> cut_norm(const MatchedTensors& matches, const Node& anchor) {
  // A root is only the divisor: the normalization ends after it.
  const std::vector<const Value*> results = descendants_of(anchor.output(), max_norm_nodes);
  for (const Value* x : norm_inputs(anchor)) {
    const TensorMatch* entry = translated(matches, x);
    if (!entry) continue;
    for (const Value* y : results) {
      const TensorMatch* exit = translated(matches, y);
      if (!exit || (takes_root(anchor) && y->type.shape.elements() == anchor.output()->type.shape.elements())) continue;
      const auto ours = side_inputs(matches, *entry, *exit, Side::Reference),
                 theirs = side_inputs(matches, *entry, *exit, Side::Candidate);
      if (ours && theirs) return extract_reproducer(matches, {entry}, *exit, concatenated(*ours, *theirs));
    }
  }
  return std::nullopt;
}

/// An epsilon of 1e-12, such as BERT's, is lost even beside the variance of the generator's tiny spread.
DataSet minute_spread(const Type& type, int64_t seed) {
  const Ints extents = type.shape.extents();
  const Tensor drawn = InputGenerator(seed, 0).draw(DType::F64, extents, {});
  for (double& value : drawn.as<double>()) value *= 2e-5;
  return {"a spread of 2e-5", {drawn.converted(type.dtype)}};
}

struct Epsilon {
  double value;
  bool is_outside;
};

/// The operator that computes `value`, past any that only rearrange or cast it.
const Node* arithmetic_before(const Value* value) {
  const Node* node = value->producer;
  while (node && (only_rearranges(*node) || node->op == Op::Cast)) node = node->inputs[0]->producer;
  return node;
}

/// The number that an ADD adds.
std::optional<double> number_added_by(const Node* node) {
  if (!node || node->op != Op::Add) return std::nullopt;
  return uniform_value(*node->inputs[node->inputs[0]->constant ? 0 : 1]);
}

/// The epsilons of the norm operators in `graph`, and the numbers that it adds just before or after a root.
std::vector<Epsilon> epsilons_in(const Graph& graph) {
  std::vector<Epsilon> epsilons;
  for (const Node* node : graph.nodes()) {
    if (has(node->op, Trait::Normalizes)) {
      const Normalization norm = normalization_of(node->view());
      epsilons.push_back({norm.epsilon, norm.epsilon_outside});
    } else if (takes_root(*node)) {
      if (const auto inner = number_added_by(arithmetic_before(node->inputs[0]))) epsilons.push_back({*inner, false});
    } else if (const auto outer = number_added_by(node)) {
      const Node* before = arithmetic_before(data_operand(*node));
      if (before && takes_root(*before)) epsilons.push_back({*outer, true});
    }
  }
  return epsilons;
}

/// The one inexact rewrite, of `--target npu`: 1 / (s + e) becomes 1 / sqrt(s^2 + e^2) if e is at most 1e-9.
bool moves_tiny_epsilon_inside(const Reproducer& norm) {
  const std::vector<Epsilon> ours = epsilons_in(norm.a.main()), theirs = epsilons_in(norm.b.main());
  if (ours.size() != 1 || theirs.size() != 1 || !ours[0].is_outside || theirs[0].is_outside) return false;
  const auto outer = static_cast<float>(ours[0].value);
  return outer > 0 && outer <= 1e-9F && theirs[0].value == outer * outer;
}

Comparison compare_alone(const Reproducer& norm, bool tries_minute_spread, const CompareOptions& options) {
  const CompareOptions each_kind{.seed = options.seed, .tolerance = options.tolerance, .threads = options.threads};
  ModelPair models({"A", norm.a}, {"B", norm.b}, options);
  Comparison comparison = compare_models(models, each_kind);
  if (comparison.first_mismatch() || !tries_minute_spread) return comparison;
  return compare_models(models, each_kind, {minute_spread(norm.a.main().inputs()[0]->type, options.seed)});
}

}  // namespace

NormProbes probe_norms(ModelPair& models, const std::vector<Tensor>& inputs, const CompareOptions& options) {
  std::vector<const Node*> anchors = models.graph(Side::Reference).nodes();
  std::erase_if(anchors, [](const Node* node) { return norm_inputs(*node).empty(); });
  NormProbes probes;
  if (anchors.empty()) return probes;
  const MatchedTensors matches(models, inputs, Mode::Fast, options.tolerance);
  for (const Node* anchor : anchors) {
    std::optional<Reproducer> norm = cut_norm(matches, *anchor);
    if (!norm) {
      probes.unmatched.push_back(describe(*anchor));
      continue;
    }
    ++probes.compared;
    const bool has_moved = moves_tiny_epsilon_inside(*norm);
    if (has_moved) probes.moved_epsilons.push_back(describe(*anchor));
    // In 16 bits the square of a minute spread would be 0.
    const bool is_wide = byte_width(norm->a.main().inputs()[0]->type.dtype) >= 4;
    Comparison comparison = compare_alone(*norm, is_wide && !has_moved, options);
    if (!comparison.first_mismatch()) continue;
    probes.mismatch = Mismatch{std::move(*norm), std::move(comparison), describe(*anchor)};
    break;
  }
  return probes;
}

}  // namespace circlet
