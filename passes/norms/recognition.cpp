// Finds (x - mean) / divisor in a product, or x / divisor - mean / divisor in a sum.
#include <algorithm>

#include "passes/norms/norms.h"
#include "passes/norms/parameters.h"
#include "passes/norms/statistics.h"

namespace circlet {
namespace {

/// Removes the first factor of power 1 for which `coefficient_of` has an answer, and multiplies by that.
template <class CoefficientOf>
bool take_numerator(Product& product, const CoefficientOf& coefficient_of) {
  for (auto factor = product.factors.begin(); factor != product.factors.end(); ++factor) {
    const std::optional<double> coefficient = factor->power == 1 ? coefficient_of(*factor) : std::nullopt;
    if (!coefficient) continue;
    product.coefficient *= *coefficient;
    product.factors.erase(factor);
    return true;
  }
  return false;
}

bool same_factor(const Factor& a, const Factor& b) {
  return a.value == b.value && a.power == b.power && a.is_seen_as(b.seen_as);
}

/// One divisor that was found in the matched value, and the ways to find its numerator there.
class Candidate {
 public:
  Candidate(const Match& match, const Factor& divisor, Normalizer normalizer)
      : match_(match), divisor_(divisor), normalizer_(std::move(normalizer)), x_(normalizer_.x) {}

  Expr in_product() const {
    Product rest = product_of(match_.root().output(), {x_, divisor_.value});
    const bool found = take_divisor(rest) && (normalizer_.norm.centred ? take_deviation(rest) : take_x(rest));
    return found ? normalized(rest) : Expr();
  }

  Expr in_sum() const {
    std::vector<Product> terms = sum_of(match_.root().output(), {x_, divisor_.value});
    const std::optional<Product> with_x = take_term(terms, &Candidate::take_x);
    const std::optional<Product> with_mean = take_term(terms, &Candidate::take_mean);
    if (!normalizer_.norm.centred || !with_x || !with_mean || !nearly(-with_mean->coefficient, with_x->coefficient) ||
        !std::ranges::is_permutation(with_x->factors, with_mean->factors, same_factor)) {
      return {};
    }
    Expr result = normalized(*with_x);
    for (const Product& term : terms) result = result + multiplied(match_.builder(), {}, term);
    return result;
  }

 private:
  bool take_divisor(Product& product) const {
    return std::erase_if(product.factors, [&](const Factor& factor) { return same_factor(factor, divisor_); }) == 1;
  }

  bool take_x(Product& product) const {
    return take_numerator(product, [&](const Factor& factor) {
      return factor.value == x_ && factor.is_seen_as(x_->type.shape) ? std::optional(1.0) : std::nullopt;
    });
  }

  bool take_mean(Product& product) const {
    return take_numerator(product, [&](const Factor& factor) { return as_mean_of(factor, x_, normalizer_.norm.axes); });
  }

  bool take_deviation(Product& product) const {
    return take_numerator(product, [&](const Factor& factor) {
      const std::optional<Deviation> d = as_deviation(factor.value);
      const bool fits = d && d->x == x_ && d->axes == normalizer_.norm.axes && factor.is_seen_as(x_->type.shape);
      return fits ? std::optional(d->coefficient) : std::nullopt;
    });
  }

  /// Removes the term that is a numerator over the divisor, and returns what else it holds.
  std::optional<Product> take_term(std::vector<Product>& terms, bool (Candidate::*take)(Product&) const) const {
    for (auto term = terms.begin(); term != terms.end(); ++term) {
      Product rest = *term;
      if (!take_divisor(rest) || !(this->*take)(rest)) continue;
      terms.erase(term);
      return rest;
    }
    return std::nullopt;
  }

  Expr normalized(Product rest) const {
    rest.coefficient *= normalizer_.coefficient;
    return multiplied(match_.builder(), normalize(match_.builder()(x_), normalizer_.norm), rest);
  }

  const Match& match_;
  const Factor& divisor_;
  Normalizer normalizer_;
  const Value* x_;
};

/// Also what it would be called once the RESHAPEs around it are absorbed.
std::vector<NormKind> possible_kinds(const Normalizer& found) {
  const Shape& shape = found.x->type.shape;
  std::vector<NormKind> kinds = kinds_of(found.norm, shape);
  if (const Node* reshape = defining_op(found.x, Op::Reshape)) {
    const Shape& source = reshape->inputs[0]->type.shape;
    if (const auto outer = regrouped(found.norm, shape, source)) kinds = concatenated(kinds, kinds_of(*outer, source));
  }
  return kinds;
}

/// Why a divisor that was found leads to no NORM. Empty if it is only of a kind that nobody asked for.
std::string flaw_of(const Normalizer& found, bool wanted) {
  if (!found.flaw.empty()) return found.flaw;
  if (!wanted)
    return !found.norm.centred && as_deviation(found.x) ? "its mean and its variance run over other axes" : "";
  return found.norm.centred ? "what it divides is not centred over the axes of its variance"
                            : "what it divides is not what it took the mean square of";
}

Rewrite fuse_norm(const Match& m, const NormPlan& plan) {
  const bool is_sum = m.root().op == Op::Add || m.root().op == Op::Sub;
  const std::vector<Product> terms = is_sum ? sum_of(m.root().output()) : std::vector{product_of(m.root().output())};
  Rewrite outcome;
  for (const Product& term : terms) {
    for (const Factor& divisor : term.factors) {
      const std::optional<Normalizer> found = as_normalizer(divisor);
      if (!found) continue;
      const bool wanted = plan.recognizes(possible_kinds(*found));
      if (wanted && found->flaw.empty()) {
        const Candidate candidate(m, divisor, *found);
        if (const Expr fused = is_sum ? candidate.in_sum() : candidate.in_product())
          return with_rank_of(fused, m.result());
      }
      const bool divides_data = !is_sum && term.factors.size() > 1;
      const std::string flaw = divides_data ? flaw_of(*found, wanted) : "";
      if (!flaw.empty())
        outcome = decline(fmt::format("to fuse what resembles a normalization of {}: {}", quote(found->x->name), flaw));
    }
  }
  return outcome;
}

/// An RMSNorm of a deviation over the same axes is a centred norm.
Rewrite centre_norm(const Match& m) {
  NormParts parts(m.root(), m.builder());
  const std::optional<Deviation> d = as_deviation(parts.x.value());
  if (parts.norm.centred || parts.norm.groups > 1 || !d || d->axes != parts.norm.axes) return {};
  if (!nearly(d->coefficient, 1) || d->x->type.shape != parts.x.shape()) return {};
  parts.x = m.builder()(d->x);
  parts.norm.centred = true;
  return parts.build();
}

NormKind kind_held_by(Op op) {
  switch (op) {
    case Op::InstanceNorm: return NormKind::Instance;
    case Op::RmsNorm: return NormKind::Rms;
    case Op::GroupNorm: return NormKind::Group;
    case Op::MeanVarianceNorm: return NormKind::MeanVariance;
    default: return NormKind::Layer;
  }
}

Rewrite lift_norm(const Match& m, const NormPlan& plan) {
  const OpView written = m.root().view();
  if (written.op == Op::Norm || !plan.rewrites(kind_held_by(written.op))) return {};
  const auto parameter = [&](size_t operand) {
    return m.input(operand) ? reshape(m.input(operand), parameter_shape(written, operand)) : Expr();
  };
  return normalize(m.input(0), normalization_of(written), parameter(1), parameter(2));
}

}  // namespace

Rules norm_recognition_rules(const NormPlan& plan) {
  return {
      {"fuse_norm", m_op({Op::Mul, Op::Div, Op::Add, Op::Sub}), [plan](const Match& m) { return fuse_norm(m, plan); }},
      {"lift_norm", m_op(ops_with(Trait::Normalizes)), [plan](const Match& m) { return lift_norm(m, plan); }},
      {"centre_norm", m_op(Op::Norm), centre_norm}};
}

}  // namespace circlet
