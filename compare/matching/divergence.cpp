#include "compare/matching/divergence.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_set>

namespace circlet {
namespace {

/// A fingerprint of a constant that does not depend on its layout.
double sum_of_squares(const Value& constant) {
  const std::vector<double> values = constant.constant->load().to_doubles();
  return std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
}

/// Whether a layer has weights that `graph` holds nowhere. Zeros are only a bias that was left out.
bool has_new_weights(const Node& layer, const Graph& graph) {
  const std::vector<const Node*> nodes = graph.nodes();
  return std::ranges::any_of(layer.inputs, [&](const Value* weights) {
    if (!weights || !weights->constant || !is_float(weights->type.dtype)) return false;
    const double sum = sum_of_squares(*weights);
    const auto is_same = [&](const Value* other) {
      return other && other->constant && other->constant->size() == weights->constant->size() &&
             std::abs(sum_of_squares(*other) - sum) <= 1e-9 * sum;
    };
    return sum != 0 &&
           std::ranges::none_of(nodes, [&](const Node* n) { return std::ranges::any_of(n->inputs, is_same); });
  });
}

/// Whether a scale and shift that a tensor of B lacks can have gone into the layers that read it.
bool may_be_folded(const Value* tensor, const Graph& a) {
  static const std::vector<Op> layers = concatenated(ops_with(OperandRole::Weights), {Op::BatchMatMul});
  std::unordered_set<const Node*> seen;
  for (std::vector<const Value*> pending{tensor}; !pending.empty();) {
    const Value* value = pending.back();
    pending.pop_back();
    if (value->output_count > 0) return false;
    for (const auto& [node, operand] : value->uses) {
      if (node->op == Op::Shape || !seen.insert(node).second) continue;
      if (has(node->op, Trait::MovesData) || node->op == Op::Pad) {
        pending = concatenated(std::move(pending), node->outputs);
      } else if (std::ranges::count(layers, node->op) == 0 || !has_new_weights(*node, a)) {
        return false;
      }
    }
  }
  return true;
}

class DivergenceSearch {
 public:
  DivergenceSearch(const Mismatch& mismatch, Mode mode, const CompareOptions& options)
      : models_({"A", mismatch.models.a}, {"B", mismatch.models.b}, options),
        matches_(models_, mismatch.sample().inputs, mode, options.tolerance),
        options_(options) {}

  Divergence from_output(size_t position) const {
    const Output a = models_.outputs(Side::Reference)[position], b = models_.outputs(Side::Candidate)[position];
    const TensorMatch output{a.value, b.value};
    const TensorMatch* inner = first_unlike_before(output.a);
    const TensorMatch& first = inner ? *inner : output;
    Divergence divergence{place_of(first.a), place_of(first.b), reproducer(first)};
    if (!inner) {
      divergence.a.tensor = a.name;
      divergence.b.tensor = b.name;
    }
    return divergence;
  }

 private:
  bool agrees(const Value* value) const {
    const TensorMatch* match = matches_.of(value);
    if (!match || match->mapping.kind == MatchKind::Unlike) return false;
    return match->mapping.kind == MatchKind::Equal || may_be_folded(match->b, models_.graph(Side::Reference));
  }

  /// A difference behind a tensor that agrees has not reached `result`, so it came from a valid rewrite.
  Ancestry since_agreement(const Value* result) const {
    return ancestry_of(result, [&](const Value* value) { return value != result && agrees(value); });
  }

  const TensorMatch* first_unlike_before(const Value* output) const {
    std::unordered_set<const Value*> suspects;
    for (const Node* node : since_agreement(output).nodes) suspects.insert(node->inputs.begin(), node->inputs.end());
    for (const Node* node : models_.graph(Side::Reference).nodes()) {
      for (const Value* value : node->outputs) {
        if (suspects.contains(value) && matches_.of(value) && !agrees(value)) return matches_.of(value);
      }
    }
    return nullptr;
  }

  Divergence::Place place_of(const Value* tensor) const {
    Divergence::Place place{tensor->name, tensor->type, {}};
    for (const Node* node : since_agreement(tensor).nodes) place.operators.push_back(describe(*node));
    return place;
  }

  std::optional<Mismatch> reproducer(const TensorMatch& exit) const {
    std::vector<const TensorMatch*> entries;
    for (const Value* result : {exit.a, exit.b}) {
      const auto is_entry = [&](const Value* value) {
        return value != result && matches_.of(value) && matches_.of(value)->mapping.translates();
      };
      for (const Value* source : ancestry_of(result, is_entry).sources) {
        if (std::ranges::count(entries, matches_.of(source)) == 0) entries.push_back(matches_.of(source));
      }
    }
    Reproducer extracted = extract_reproducer(matches_, entries, exit);
    Comparison comparison =
        compare_models({"A", extracted.a}, {"B", extracted.b}, options_, {{"its input", matches_.tensors_of(entries)}});
    if (!comparison.first_mismatch()) return std::nullopt;
    return Mismatch{std::move(extracted), std::move(comparison)};
  }

  ModelPair models_;
  MatchedTensors matches_;
  CompareOptions options_;
};

}  // namespace

std::optional<Divergence> find_first_divergence(const Mismatch& mismatch, const CompareOptions& options) {
  const std::vector<OutputResult>& output_results = mismatch.sample().output_results;
  const auto output_result = std::ranges::find_if(output_results, is_mismatch, &OutputResult::verdict);
  if (!mismatch.sample().has_both_results()) return std::nullopt;
  // In float64 rounding hides nothing, but an instability is rounding.
  const Mode mode = output_result->verdict == Verdict::Unstable ? Mode::Fast : Mode::Reference64;
  return DivergenceSearch(mismatch, mode, options).from_output(output_result - output_results.begin());
}

}  // namespace circlet
