// Rewrites of the float model that come before calibration. Each errs by less than the integers would without it.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ir/analysis/constants.h"
#include "ir/metadata/signatures.h"
#include "passes/legalize/masks.h"
#include "passes/quantize/quantize.h"
#include "passes/quantize/state.h"
#include "quantize/materialize.h"
#include "quantize/rotation.h"

namespace circlet {
namespace {

/// Whether it is x != x, or its opposite as `NOT(x == x)`.
bool tests_for_nan(const Value& condition) {
  const Node* test = condition.producer;
  const bool is_negated = test && test->op == Op::LogicalNot;
  if (is_negated) test = test->inputs[0]->producer;
  return test && test->op == (is_negated ? Op::Equal : Op::NotEqual) && test->inputs[0] == test->inputs[1];
}

Rewrite read_float_weights(const Match& m) {
  const auto is_stored = [](Expr x) { return x && x.is_constant() && x.type().quantization; };
  std::vector<Expr> operands = m.inputs();
  if (m.result().dtype() != DType::F32 || std::ranges::none_of(operands, is_stored)) return {};
  for (Expr& x : operands) x = is_stored(x) ? quantizer::dequantized_constant(x) : x;
  return m.root().op == Op::Dequantize ? operands[0] : m.builder().add(m.root().op, operands, m.root().attributes);
}

/// The probabilities between the two have no digits where their logarithms are lowest.
Rule fuse_log_softmax() {
  const Pattern x = m_any(), probabilities = m_op(Op::Softmax, {x});
  return {"fuse_log_softmax", m_op(Op::Log, {probabilities}), [=](const Match& m) -> Rewrite {
            const float beta = m.node(probabilities).attributes[attr::beta];
            return apply(Op::LogSoftmax, beta == 1 ? m[x] : m[x] * beta);
          }};
}

/// The importer's Softplus has a second formula for log(1 + t), which keeps the digits of a tiny t.
Rule drop_small_logarithm() {
  const Pattern t = m_any(), large = m_op(Op::Log, {t + m_splat(1)});
  const Pattern small = t * (t + m_splat(6)) / (t * m_splat(4) + m_splat(6));
  return {"drop_small_logarithm", m_op(Op::SelectV2, {m_op(Op::Less, {t, m_splat(1.0 / 32)}), small, large}),
          [=](const Match& m) -> Rewrite { return m[large]; }};
}

/// x over its length, which a tiny bound may keep from 0, is an RMSNorm. As that, it gets a form that holds short rows
/// beside long ones.
Rule normalize_unit_vectors() {
  const Pattern x = m_any(), bound = m_scalar(), axes = m_constant();
  const Pattern squares = m_op(Op::Sum, {m_either(m_op(Op::Square, {x}), x * x), axes}),
                length = m_op(Op::Sqrt, {squares});
  const Pattern guarded = m_either(m_either(m_op(Op::Maximum, {length, bound}), length + bound),
                                   m_op(Op::SelectV2, {m_op(Op::Equal, {length, m_splat(0)}), m_splat(1), length}));
  const Pattern divisor = m_either(m_either(length, guarded), m_op(Op::BroadcastTo, {guarded}));
  return {"normalize_unit_vectors", x / divisor, [=](const Match& m) -> Rewrite {
            constexpr double largest_bound = 1e-6, least_bound = 1e-12;
            const Ints along = resolve_axes(m[axes].ints(), m[x].rank());
            const double least = m[bound] ? m[bound].scalar() : 0;
            if (m[x].dtype() != DType::F32 || !m.node(squares).attributes[attr::keep_dims] || least < 0 ||
                least > largest_bound)
              return {};
            const auto count = static_cast<double>(gathered(m[x].shape(), along).elements().value());
            const auto epsilon = static_cast<float>(std::pow(std::max(least, least_bound), 2) / count);
            return normalize(m[x], {.axes = along, .epsilon = epsilon, .centred = false}) * (1 / std::sqrt(count));
          }};
}

/// The squares in sqrt(a^2 + b^2), as in a magnitude spectrum, need twice the digits of a and b. A polygon of 24 sides
/// around the circle needs none more, and errs by at most 0.43 %.
Rule hypotenuse_by_polygon() {
  const Pattern a = m_any(), b = m_any(), epsilon = m_scalar();
  const auto squared = [](const Pattern& x) { return m_either(m_op(Op::Square, {x}), x * x); };
  const Pattern squares = squared(a) + squared(b);
  return {"hypotenuse_by_polygon", m_op(Op::Sqrt, {m_either(squares, squares + epsilon)}),
          [=](const Match& m) -> Rewrite {
            constexpr double half_angle = std::numbers::pi / 24, negligible = 1e-8;
            if (m[epsilon] && !Interval{0, negligible}.contains(m[epsilon].scalar())) return {};
            if (m[squares].shape() != m.result().shape() || m[a].dtype() != DType::F32) return {};
            const Expr x = abs(m[a]), y = abs(m[b]), longer = maximum(x, y), shorter = minimum(x, y);
            const double centring = 2 / (1 + std::cos(half_angle));
            Expr length;
            for (const double angle : {half_angle, 3 * half_angle, 5 * half_angle}) {
              const Expr side = longer * (centring * std::cos(angle)) + shorter * (centring * std::sin(angle));
              length = length ? maximum(length, side) : side;
            }
            return m[epsilon] ? maximum(length, std::sqrt(m[epsilon].scalar())) : length;
          }};
}

}  // namespace

bool dequantize_weights(Graph& graph, PassContext& context) {
  const bool changed = pattern_pass({{"read_float_weights", m_any_op(), read_float_weights}})(graph, context);
  context.quantization->recipe.weights.keeps_grids |= changed;
  return changed;
}

bool rotate_residual_streams(Model& model, PassContext& context) {
  const PipelineOptions& options = context.options();
  const quantizer::Recipe& recipe = context.quantization->recipe;
  const bool always = options.rotate == "always";
  // The weights that the source has quantized would leave their grids.
  if (!always && (recipe.weights.keeps_grids || !options.samples)) return false;
  const auto streams = rotate_residual_streams(model, always ? SampleSource() : options.samples, recipe);
  int64_t norms = 0, layers = 0;
  for (const quantizer::RotatedStream& stream : streams) norms += stream.norms, layers += stream.added_layers;
  if (!streams.empty()) {
    context.notify(fmt::format("the residual stream of {} norms is rotated into the weights, which adds {} layer{}",
                               norms, layers, layers == 1 ? "" : "s"));
  }
  return !streams.empty();
}

bool make_finite(Model& model, PassContext& /*context*/) {
  bool changed = false;
  for (const size_t entry : entry_graphs(model)) {
    Graph& graph = model.graphs[entry];
    changed |= replace_masks_by(mildest_mask, graph);
    for (const Node* node : graph.nodes()) {
      const bool is_guard = (node->op == Op::SelectV2 || node->op == Op::Select) && tests_for_nan(*node->inputs[0]);
      if (is_guard && node->inputs[2]->type == node->output()->type) graph.replace(node->output(), node->inputs[2]);
    }
    changed |= graph.eliminate_dead_code();
  }
  return changed;
}

Rules merge_factors(const PassContext& context) {
  const Pattern x = m_any(), first = m_constant(), shift = m_constant(), second = m_constant();
  const Pattern product = (x * first).used_once(), shifted = (product + shift).used_once();
  const auto merge = [=, state = context.quantization](const Match& m) -> Rewrite {
    const DType dtype = state->precisions.of(&m.root());
    const double max_spread = dtype == DType::I16 ? state->recipe.equalization.max_spread_of_a_merged_factor : 1;
    const auto is_even = [&](Expr factors) {
      const auto [least, most] = std::ranges::minmax(abs(factors).tensor().to_doubles());
      return most <= least * max_spread;
    };
    if (dtype == DType::F32 || state->precisions.of(&m.node(product)) != dtype || m[x].shape() != m.result().shape() ||
        m[x].shape().elements() == 0 || std::max(m[first].rank(), m[second].rank()) > 1 ||
        !(is_even(m[first]) || is_even(m[second])))
      return {};
    return affine(m[x], m[first] * m[second], m[shift] ? m[shift] * m[second] : Expr());
  };
  return {{"merge_factors", m_either(product, shifted) * second, merge}};
}

Rules integer_friendly_rules() {
  return {fuse_log_softmax(), drop_small_logarithm(), normalize_unit_vectors(), hypotenuse_by_polygon()};
}

}  // namespace circlet
