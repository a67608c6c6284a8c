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

Rewrite rewrite_norm(const Match& m, const Type& type, const NormPlan& norms, const Target& target) {
  Builder& builder = m.builder();
  Expr x = quantized_source(m.input(0));
  if (!x || x.type().quantization->is_per_axis()) return {};
  const size_t first = builder.graph().node_count();
  Rewrite rewrite = lowered_norm(m, norms);
  std::vector<const Node*> pieces;
  for (size_t id = first; id < builder.graph().node_count(); ++id) pieces.push_back(&builder.graph().node(id));
  if (!std::ranges::all_of(pieces, [&](const Node* piece) { return needs_no_calibration(*piece, target); })) return {};

  const auto moves = [](const Node* piece) { return has(piece->op, Trait::MovesData); };
  const Normalization norm = normalization_of(m.root().view());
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
  rewrite.results = {quantizer::converted(x, type, target)};
  return rewrite;
}

}  // namespace

Rule quantize_norm(const PassContext& context) {
  return quantizing_rule("quantize_norm", m_any_op({Op::Norm}).used_once(),
                         [norms = NormPlan(context), target = context.target()](const Match& m, const Type& type) {
                           return rewrite_norm(m, type, norms, target);
                         });
}

}  // namespace circlet
