#include "compare/discontinuities/boundary_search.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "compare/discontinuities/provenance.h"
#include "compare/output_results.h"
#include "ir/analysis/cost.h"

namespace circlet {
namespace {

constexpr size_t max_boundary_constants = 16;
/// A constant with more elements is a weight, and stays unread.
constexpr int64_t max_constant_elements = 1024;
/// The search ends when each input has had this many elements, or at one of the limits.
constexpr int64_t wanted_elements = 4096, max_boundary_runs = 1024;
constexpr double max_boundary_work = 1 << 26;

/// What becomes of a value.
struct Fate {
  bool reaches_discontinuity = false;
  /// A large number there could exhaust the memory, or loop for long.
  bool reaches_size = false;
  /// Those on its exactly defined paths to a discontinuity, up to `max_boundary_constants`.
  std::vector<double> constants = {};

  void add(const std::vector<double>& numbers) {
    for (const double number : numbers) {
      if (constants.size() == max_boundary_constants) return;
      if (std::isnormal(number) && std::ranges::count(constants, number) == 0) constants.push_back(number);
    }
  }
};

/// The fate of the node's data operands.
Fate fate_before(const Node& node, const std::vector<Fate>& fates) {
  Fate fate;
  const bool is_exact = is_exactly_defined(node);
  fate.reaches_discontinuity = is_exact && is_discontinuous(node);
  for (const Value* result : node.outputs) {
    fate.reaches_size |= fates[result->id].reaches_size;
    fate.reaches_discontinuity |= is_exact && fates[result->id].reaches_discontinuity;
  }
  if (!fate.reaches_discontinuity) return fate;
  for (const Value* operand : node.inputs) {
    const bool is_small = operand && operand->constant && operand->constant->size() <= max_constant_elements;
    if (is_small && has(node.op, Trait::Elementwise)) fate.add(operand->constant->load().to_doubles());
  }
  for (const Value* result : node.outputs) fate.add(fates[result->id].constants);
  return fate;
}

/// By value id.
std::vector<Fate> fates_in(const Graph& graph) {
  std::vector<Fate> fates(graph.value_count());
  const std::vector<const Node*> nodes = graph.nodes();
  for (const Node* node : std::views::reverse(nodes)) {
    if (node->op == Op::Shape) continue;
    const Fate passed = fate_before(*node, fates);
    for (size_t operand = 0; operand < node->inputs.size(); ++operand) {
      if (!node->inputs[operand]) continue;
      Fate& fate = fates[node->inputs[operand]->id];
      const OperandRole role = role_of(node->op, operand);
      fate.reaches_size |=
          passed.reaches_size || role == OperandRole::Dims || role == OperandRole::Bound || node->op == Op::While;
      fate.reaches_discontinuity |= passed.reaches_discontinuity;
      fate.add(passed.constants);
    }
  }
  return fates;
}

/// For each input, the constants to make its numbers from. None for an input that is drawn as usual.
std::vector<std::vector<double>> boundary_constants(const Graph& graph, const std::vector<InputDomain>& domains) {
  const std::vector<Fate> fates = fates_in(graph);
  std::vector<std::vector<double>> constants(domains.size());
  for (size_t i = 0; i < domains.size(); ++i) {
    const Fate& fate = fates[graph.inputs()[i]->id];
    if (domains[i].is_data && !fate.reaches_size) constants[i] = fate.constants;
  }
  return constants;
}

int64_t affordable_runs(const Graph& graph) {
  // Even the smallest operator takes the interpreter about as long as this many elements.
  constexpr double overhead = 1024;
  double work = overhead;
  for (const Node* node : graph.nodes()) {
    std::vector<Type> types;
    for (const Value* result : node->outputs) types.push_back(result->type);
    work += overhead + (node->is_pure() ? nominal_work(node->view(), types) : 0);
  }
  return std::clamp<int64_t>(std::llround(max_boundary_work / work), 1, max_boundary_runs);
}

/// The other outputs may hang on a tie, which whole numbers are full of.
std::vector<size_t> outputs_of_exact_discontinuities(const Graph& graph, const std::vector<Tensor>& inputs) {
  const std::vector<Provenance> provenance = provenance_in(graph, inputs);
  std::vector<size_t> outputs;
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    const Provenance& origin = provenance[graph.outputs()[i].value->id];
    if (origin.has_discontinuity && !origin.has_rounded_discontinuity) outputs.push_back(i);
  }
  return outputs;
}

}  // namespace

std::optional<SampleResult> search_boundaries(ModelPair& pair, size_t binding, const CompareOptions& options) {
  const Graph& graph = pair.graph(Side::Reference);
  const DimBindings dims = pair.dim_bindings(binding);
  const std::vector<InputDomain>& domains = pair.input_domains(binding);
  const std::vector<std::vector<double>> constants = boundary_constants(graph, domains);
  int64_t runs = 0;
  for (size_t i = 0; i < domains.size(); ++i) {
    const int64_t elements = product(dims(graph.inputs()[i]->type.shape));
    if (!constants[i].empty() && elements > 0) runs = std::max(runs, 1 + wanted_elements / elements);
  }
  if (runs > 0) runs = std::min(runs, affordable_runs(graph));

  for (int64_t run = 0; run < runs; ++run) {
    InputGenerator generator(options.seed, run * InputGenerator::kinds);
    SampleResult sample{"whole numbers near a step"};
    for (size_t i = 0; i < domains.size(); ++i) {
      const Type& type = graph.inputs()[i]->type;
      sample.inputs.push_back(constants[i].empty()
                                  ? generator.draw(type.dtype, dims(type.shape), domains[i])
                                  : generator.draw_multiples(type.dtype, dims(type.shape), domains[i], constants[i]));
    }
    const std::vector<size_t> outputs = outputs_of_exact_discontinuities(graph, sample.inputs);
    if (outputs.empty()) break;
    std::vector<Tensor> expected;
    if (rejection([&] { expected = pair.run(Side::Reference, Mode::Fast, sample.inputs); })) continue;
    if (!std::ranges::all_of(expected, is_finite)) continue;
    sample.output_results = judge_pair(pair, sample.inputs, expected, nullptr, options);
    const auto differs = [&](size_t output) { return is_mismatch(sample.output_results[output].verdict); };
    if (std::ranges::any_of(outputs, differs)) return sample;
  }
  return std::nullopt;
}

}  // namespace circlet
