// A source quantizes a normalization's input and its result. What lies between them after lowering needs no
// calibration: a normalized element is below the root of the number of elements, and 16 bits hold that range finely.

#include "passes/norms/norms.h"

#include <algorithm>
#include <cmath>

#include "ir/build/quantized.h"
#include "passes/qdq/qdq.h"
#include "passes/simplify/rounding.h"

namespace circlet {
namespace {

Type words_within(double bound) { return {DType::I16, {}, shared(quantization_covering({-bound, bound}, DType::I16))}; }

/// Whether its only other operands are constants, and the target has it in 16 bits.
bool needs_no_calibration(const Node& piece, const Target& target) {
  const bool is_bounded = has(piece.op, Trait::Normalizes) || piece.op == Op::Mul || piece.op == Op::Add;
  return std::ranges::all_of(std::span(piece.inputs).subspan(1),
                             [](const Value* x) { return x->constant.has_value(); }) &&
         (has(piece.op, Trait::MovesData) || (is_bounded && target.takes_quantized(piece.op, DType::I16)));
}

using Pieces = std::vector<const Node*>;

/// The pieces of a lowered normalization in integers, from those of its input to `type`.
Expr in_integers(const Match& m, const Node& normalizing, const Pieces& pieces, const Type& type,
                 const Target& target) {
  Expr x = quantized_source(m.inputs(normalizing)[0]);
  if (!x || x.type().quantization->is_per_axis()) return {};
  if (!std::ranges::all_of(pieces, [&](const Node* piece) { return needs_no_calibration(*piece, target); })) return {};

  const auto moves = [](const Node* piece) { return has(piece->op, Trait::MovesData); };
  const Normalization norm = normalization_of(normalizing.view());
  double bound = std::sqrt((gathered(x.shape(), norm.axes).elements() / norm.groups).value());
  for (auto piece = pieces.begin(); piece != pieces.end(); ++piece) {
    std::vector<Expr> operands = m.inputs(**piece);
    operands[0] = x;
    quantizer::OperatorPlan plan(**piece);
    if (moves(*piece)) {
      plan.results[0] = plan.operands[0].type = std::all_of(piece, pieces.end(), moves) ? type : x.type();
    } else {
      plan.operands[0].type = with_width_of(DType::I16, x.type());
      for (size_t i = 1; i < operands.size(); ++i) {
        const double magnitude = largest_magnitude(operands[i]);
        bound = i == 1 && (*piece)->op != Op::Add ? bound * magnitude : bound + magnitude;
        plan.operands[i].type = words_within(magnitude);
      }
      plan.results[0] = words_within(bound);
    }
    x = quantizer::materialize(**piece, operands, plan, target)[0];
  }
  return quantizer::converted(x, type, target);
}

Rewrite lower_in_integers(const Match& m, const Type& type, const NormPlan& norms, const Target& target) {
  if (!quantized_source(m.input(0))) return {};
  const Graph& graph = m.builder().graph();
  const size_t first = graph.node_count();
  Rewrite rewrite = lowered_norm(m, norms);
  Pieces pieces;
  for (size_t id = first; id < graph.node_count(); ++id) pieces.push_back(&graph.node(id));
  rewrite.results = {in_integers(m, m.root(), pieces, type, target)};
  return rewrite.results[0] ? rewrite : Rewrite();
}

/// A GroupNorm over interleaved channels is lowered already: INSTANCE_NORM, and perhaps RESHAPE, MUL and ADD.
Pieces interleaved_pieces(const Node& last) {
  Pieces pieces;
  const Node* node = &last;
  for (const Op op : {Op::Add, Op::Mul, Op::Reshape, Op::InstanceNorm}) {
    if (!node || node->op != op || !is_unfused(*node) || !node->output()->has_one_use()) continue;
    pieces.insert(pieces.begin(), node);
    node = node->inputs[0]->producer;
  }
  return !pieces.empty() && pieces[0]->op == Op::InstanceNorm ? pieces : Pieces();
}

}  // namespace

Rule quantize_norm(const PassContext& context) {
  return quantizing_rule(
      "quantize_norm", m_any_op().used_once(),
      [norms = NormPlan(context), target = context.target()](const Match& m, const Type& type) -> Rewrite {
        if (m.root().op == Op::Norm) return lower_in_integers(m, type, norms, target);
        const Pieces pieces = interleaved_pieces(m.root());
        return pieces.empty() ? Expr() : in_integers(m, *pieces[0], pieces, type, target);
      });
}

}  // namespace circlet
