#include "interpreter/compare/parting.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <unordered_set>

namespace circlet {
namespace {

/// The same for a constant in any layout.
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
  constexpr std::array layers{Op::FullyConnected, Op::BatchMatMul, Op::Conv2D, Op::DepthwiseConv2D, Op::TransposeConv};
  std::unordered_set<const Node*> seen;
  for (std::vector<const Value*> pending{tensor}; !pending.empty();) {
    const Value* value = pending.back();
    pending.pop_back();
    if (value->output_count > 0) return false;
    for (const auto& [node, operand] : value->uses) {
      if (node->op == Op::Shape || !seen.insert(node).second) continue;
      if (has(node->op, Trait::MovesData) || node->op == Op::Pad) {
        pending = joined(std::move(pending), node->outputs);
      } else if (std::ranges::count(layers, node->op) == 0 || !has_new_weights(*node, a)) {
        return false;
      }
    }
  }
  return true;
}

class PartingSearch {
 public:
  PartingSearch(const Fault& fault, Mode mode, const CompareOptions& options)
      : models_({"A", fault.models.a}, {"B", fault.models.b}, options.threads),
        twins_(models_, fault.trial().inputs, mode, options.tolerance),
        options_(options) {}

  Parting from_output(size_t position) const {
    const Output a = models_.outputs(Party::A)[position], b = models_.outputs(Party::B)[position];
    const Twin output{a.value, b.value};
    const Twin* inner = first_unlike_before(output.a);
    const Twin& first = inner ? *inner : output;
    Parting parting{place_of(first.a), place_of(first.b), cut_down(first)};
    if (!inner) {
      parting.a.tensor = a.name;
      parting.b.tensor = b.name;
    }
    return parting;
  }

 private:
  bool agrees(const Value* value) const {
    const Twin* twin = twins_.of(value);
    if (!twin || twin->reading.likeness == Likeness::Unlike) return false;
    return twin->reading.likeness == Likeness::Equal || may_be_folded(twin->b, models_.graph(Party::A));
  }

  /// A difference behind a tensor that agrees has not reached `result`, and was an honest rewrite.
  Ancestry since_agreement(const Value* result) const {
    return ancestry_of(result, [&](const Value* value) { return value != result && agrees(value); });
  }

  const Twin* first_unlike_before(const Value* output) const {
    std::unordered_set<const Value*> suspects;
    for (const Node* node : since_agreement(output).nodes) suspects.insert(node->inputs.begin(), node->inputs.end());
    for (const Node* node : models_.graph(Party::A).nodes()) {
      for (const Value* value : node->outputs) {
        if (suspects.contains(value) && twins_.of(value) && !agrees(value)) return twins_.of(value);
      }
    }
    return nullptr;
  }

  Parting::Place place_of(const Value* tensor) const {
    Parting::Place place{tensor->name, tensor->type, {}};
    for (const Node* node : since_agreement(tensor).nodes) place.operators.push_back(describe(*node));
    return place;
  }

  std::optional<Fault> cut_down(const Twin& exit) const {
    std::vector<const Twin*> entries;
    for (const Value* result : {exit.a, exit.b}) {
      const auto is_entry = [&](const Value* value) {
        return value != result && twins_.of(value) && twins_.of(value)->reading.translates();
      };
      for (const Value* source : ancestry_of(result, is_entry).sources) {
        if (std::ranges::count(entries, twins_.of(source)) == 0) entries.push_back(twins_.of(source));
      }
    }
    Excerpt piece = cut_out(twins_, entries, exit);
    Comparison comparison =
        compare_models({"A", piece.a}, {"B", piece.b}, options_, {{"its input", twins_.tensors_of(entries)}});
    if (!comparison.first_fault()) return std::nullopt;
    return Fault{std::move(piece), std::move(comparison)};
  }

  ModelPair models_;
  Twins twins_;
  CompareOptions options_;
};

}  // namespace

std::optional<Parting> find_parting(const Fault& fault, const CompareOptions& options) {
  const std::vector<Finding>& findings = fault.trial().findings;
  const auto finding = std::ranges::find_if(findings, is_fault, &Finding::verdict);
  if (!fault.trial().has_both_results()) return std::nullopt;
  // In float64 rounding hides nothing, but an instability is rounding.
  const Mode mode = finding->verdict == Verdict::Unstable ? Mode::Fast : Mode::Reference64;
  return PartingSearch(fault, mode, options).from_output(finding - findings.begin());
}

}  // namespace circlet
