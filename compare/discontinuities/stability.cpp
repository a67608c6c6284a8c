#include "compare/discontinuities/stability.h"

#include <algorithm>
#include <unordered_map>

#include "compare/discontinuities/provenance.h"
#include "compare/metrics/error_bound.h"

namespace circlet {
namespace {

/// Each run tips a tie about every other time. They end as soon as all differences are explained.
constexpr int64_t max_jittered_runs = 32;

/// A copy of a model in which each rounded operand of a discontinuity has a further input added to it.
struct JitteredModel {
  Model model;
  /// Those operands in the original, in the order of the further inputs.
  std::vector<const Value*> operands = {};
};

JitteredModel with_jitter(const Model& original, const std::vector<Provenance>& provenance) {
  JitteredModel jittered{original.clone()};
  Graph& graph = jittered.model.main();
  const std::vector<const Node*> nodes = original.main().nodes(), copies = graph.nodes();
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (!is_discontinuous(*nodes[i]) || nodes[i]->is_quantized()) continue;
    for (size_t operand = 0; operand < nodes[i]->inputs.size(); ++operand) {
      if (!provenance[nodes[i]->inputs[operand]->id].is_rounded()) continue;
      const Value* x = copies[i]->inputs[operand];
      const Node* sum = graph.add_node({Op::Add, {x, graph.add_input("jitter", x->type)}}, {{.type = x->type}});
      graph.set_input(copies[i], operand, sum->output());
      jittered.operands.push_back(nodes[i]->inputs[operand]);
    }
  }
  return jittered;
}

using Trace = std::unordered_map<const Value*, Tensor>;

Trace trace_of(ModelPair& pair, Mode mode, const std::vector<Tensor>& inputs, const std::vector<const Value*>& values) {
  Trace trace;
  for (const Value* value : values) trace[value] = {};
  const auto keep = [&](const std::vector<const Value*>& results, const std::vector<Tensor>& tensors) {
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (!trace.contains(results[i])) continue;
      trace[results[i]] = Tensor::copy_of(tensors[i].dtype(), tensors[i].extents(), tensors[i].bytes());
    }
  };
  keep(pair.inputs(Side::Reference), inputs);
  pair.run(Side::Reference, mode, inputs, [&](const Node& node, const auto& results) { keep(node.outputs, results); });
  return trace;
}

/// For each element, the error that would pass in it: the tolerance, and far more than A's own rounding.
Tensor jitter_amplitude(const Tensor& x32, const Tensor& x64, const Tolerance& tolerance) {
  const ErrorBound bound(x32, {.relative = std::max(tolerance.relative, Tolerance().relative)});
  const double widening = 1 + rounding_headroom * bound.distance_at(1, x32, x64);
  std::vector<double> amplitudes = x32.to_doubles();
  for (double& element : amplitudes) element = bound.at(element) * widening;
  return Tensor::of(x32.extents(), amplitudes);
}

Tensor draw_jitter(const Tensor& amplitude, DType dtype, InputGenerator& generator) {
  const Tensor jitter = generator.draw(DType::F64, amplitude.extents(), {});
  std::ranges::transform(jitter.as<double>(), amplitude.as<double>(), jitter.as<double>().begin(), std::multiplies());
  return jitter.converted(dtype);
}

/// By output, the positions of the elements that differ in B and have not yet moved in A.
using Suspects = std::map<size_t, Ints>;

void drop_moved(Suspects& suspects, const std::vector<Tensor>& before, const std::vector<Tensor>& after) {
  for (auto& [output, positions] : suspects) {
    if (before[output].extents() != after[output].extents()) positions.clear();
    const std::vector<double> a = before[output].to_doubles(), moved = after[output].to_doubles();
    std::erase_if(positions, [&](int64_t i) { return element_error(a[i], moved[i]) > 0; });
  }
  std::erase_if(suspects, [](const auto& entry) { return entry.second.empty(); });
}

Ints unequal_positions(const Tensor& expected, const Tensor& actual) {
  const std::vector<double> a = expected.to_doubles(), b = actual.to_doubles();
  Ints positions = iota(0, expected.size());
  std::erase_if(positions, [&](int64_t i) { return element_error(a[i], b[i]) == 0; });
  return positions;
}

}  // namespace

std::map<size_t, int64_t> count_stable_differences(ModelPair& pair, const SampleRun& run,
                                                   const std::vector<size_t>& outputs,
                                                   const std::function<std::vector<Tensor>()>& nearby_inputs,
                                                   const CompareOptions& options) {
  const Graph& graph = pair.graph(Side::Reference);
  const std::vector<Provenance> provenance = provenance_in(graph, run.inputs);
  std::map<size_t, int64_t> counts;
  Suspects suspects;
  for (const size_t output : outputs) {
    const Provenance& origin = provenance[graph.outputs()[output].value->id];
    if (!origin.is_discrete || !origin.has_discontinuity || origin.has_hidden_discontinuity) continue;
    Ints positions = unequal_positions(run.a32[output], run.b32[output]);
    if (origin.has_rounded_discontinuity) {
      suspects[output] = std::move(positions);
    } else {
      counts[output] = std::ssize(positions);
    }
  }
  if (suspects.empty()) return counts;

  const JitteredModel jittered = with_jitter(pair.model(Side::Reference), provenance);
  const Trace narrow = trace_of(pair, Mode::Fast, run.inputs, jittered.operands);
  const Trace wide = trace_of(pair, Mode::Reference64, run.inputs, jittered.operands);
  std::vector<Tensor> amplitudes;
  for (const Value* x : jittered.operands) {
    amplitudes.push_back(jitter_amplitude(narrow.at(x), wide.at(x), options.tolerance));
  }
  ModelRunner runner({"A", jittered.model}, options);
  InputGenerator generator(options.seed, 0);
  for (int64_t attempt = 0; attempt < max_jittered_runs && !suspects.empty(); ++attempt) {
    std::vector<Tensor> inputs = nearby_inputs();
    for (size_t i = 0; i < amplitudes.size(); ++i) {
      inputs.push_back(draw_jitter(amplitudes[i], jittered.operands[i]->type.dtype, generator));
    }
    if (rejection([&] { drop_moved(suspects, run.a32, runner.run(Mode::Fast, inputs)); })) return counts;
  }
  for (const auto& [output, positions] : suspects) counts[output] = std::ssize(positions);
  return counts;
}

}  // namespace circlet
