// The losses of classification.
#include "frontend/onnx/builders/elementary.h"
#include "frontend/onnx/builders/indices.h"
#include "frontend/onnx/lowering.h"

namespace circlet::from_onnx {
namespace {

/// In float32, LOG_SOFTMAX rounds the logarithm of a near certainty to 0, and a small loss with it. The other
/// classes keep their digits, so it is taken anew from theirs. `x` may have been rearranged `moves` times since.
Expr with_small_losses(Expr x, int moves = 4) {
  const Node* node = x.value()->producer;
  if (node && node->op == Op::LogSoftmax) {
    const Expr is_likeliest = x > -0.5, others = sum(select(is_likeliest, 0, exp(x)), {-1});
    // In a row without a likely class they add up to 1, whose logarithm must stay finite though it is discarded.
    return select(is_likeliest, log1p(-minimum(0.5, others)), x);
  }
  if (!node || moves == 0 || (node->op != Op::Reshape && node->op != Op::Transpose)) return x;
  Builder& builder = x.builder();
  return builder.add(node->op, {with_small_losses(builder(node->inputs[0]), moves - 1), builder(node->inputs[1])});
}

/// The classes run along axis 1 of `log_likelihoods`.
Expr negative_log_likelihood(Call& call, Expr log_likelihoods) {
  const Expr given = call.input(1), class_weights = call.optional_input(2);
  require(given.rank() > 0 && given.rank() + 1 == log_likelihoods.rank(), "the labels {} do not fit the input {}",
          given.shape(), log_likelihoods.shape());
  const std::optional<int64_t> ignored = call.find<int64_t>("ignore_index");
  const Expr counts = ignored ? not_equal(given, *ignored) : Expr();
  const Expr labels = counts ? given * cast(counts, given.dtype()) : given;
  Expr losses = -squeeze(gather_elements(with_small_losses(log_likelihoods), unsqueeze(labels, {1}), 1), {1});
  Expr weights = class_weights ? gather(class_weights, labels, 0) : Expr();
  if (weights) losses = losses * weights;
  if (counts) {
    losses = select(counts, losses, 0);
    weights = weights ? select(counts, weights, 0) : cast(counts, losses.dtype());
  }

  const std::string_view reduction = call.choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return losses;
  const auto over_all = [](Op op, Expr x) { return reduce(op, x, iota(0, x.rank()), false); };
  if (reduction == "mean" && !weights) return over_all(Op::Mean, losses);
  const Expr total = over_all(Op::Sum, losses);
  return reduction == "sum" ? total : total / over_all(Op::Sum, weights);
}

std::vector<Expr> lower_cross_entropy(Call& call) {
  const Expr log_likelihoods = softmax(call.input(0), 1, Op::LogSoftmax);
  return {negative_log_likelihood(call, log_likelihoods), log_likelihoods};
}

}  // namespace

Lowerings loss_lowerings() {
  return {
      {"NegativeLogLikelihoodLoss", [](Call& call) { return negative_log_likelihood(call, call.input(0)); }},
      {"SoftmaxCrossEntropyLoss", lower_cross_entropy},
  };
}

}  // namespace circlet::from_onnx
