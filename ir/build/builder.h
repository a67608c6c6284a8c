#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/analysis/discontinuities.h"
#include "ir/build/growth_budget.h"
#include "ir/graph.h"

namespace circlet {

class Builder;

/// A value together with the builder that extends its graph, so that formulas (op_builders.h) need nothing else.
/// A default Expr is an optional operand that is left out.
class Expr {
 public:
  Expr() = default;
  Expr(Builder& builder, const Value* value) : builder_(&builder), value_(value) {}

  explicit operator bool() const { return value_ != nullptr; }
  const Value* value() const { return value_; }
  Builder& builder() const { return *builder_; }

  const Type& type() const { return value_->type; }
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int64_t rank() const { return shape().rank(); }
  /// A negative axis counts from the end.
  const Dim& dim(int64_t axis) const { return shape()[resolve_axis(axis, rank())]; }

  bool is_constant() const { return value_->constant.has_value(); }
  /// These throw Unsupported unless it is such a constant.
  Tensor tensor() const;
  Ints ints() const;
  double scalar() const;

 private:
  Builder* builder_ = nullptr;
  const Value* value_ = nullptr;
};

/// Computes an operator on tensors. The interpreter has the only one (interpreter/evaluate.h).
using Evaluator = std::vector<Tensor> (*)(Op op, std::span<const Tensor> inputs, const Attributes& attributes);

/// Adds nodes to a graph: infers their types, folds them where they are constant, and names their results.
class Builder {
 public:
  /// Folds nothing without an evaluator. `model` holds all graphs of the model that `graph` is in, if they are known.
  Builder(Graph& graph, Evaluator evaluator, std::span<const Graph> model = {});
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  const Graph& graph() const { return graph_; }
  /// These two last as long as the builder, which is one pass over one graph.
  GrowthBudget& growth_budget() { return growth_budget_; }
  Discontinuities& discontinuities() { return discontinuities_; }
  Expr operator()(const Value* value) { return {*this, value}; }

  /// What is added from now on has these origins, and names derived from `name`.
  void set_scope(const std::string& name, Origins origins);

  std::vector<Expr> add_many(Op op, const std::vector<Expr>& inputs, const Attributes& attributes = {});
  Expr add(Op op, const std::vector<Expr>& inputs, const Attributes& attributes = {});
  /// The operator of `node` on other operands. A result with a scale of its own keeps it.
  std::vector<Expr> add_like(const Node& node, const std::vector<Expr>& inputs, const Attributes& attributes);
  /// Adds the node as it is, with no inference and no folding.
  std::vector<Expr> add_declared(Node node, const std::vector<Type>& types);

  Expr constant(Constant constant, std::shared_ptr<const Quantization> quantization = nullptr,
                const std::string& name = {});
  Expr scalar(double value, DType dtype = DType::F32);
  Expr filled(const Ints& extents, double value, DType dtype = DType::F32);
  /// A vector. Throws Unsupported if a value does not fit `dtype`.
  Expr ints(const Ints& values, DType dtype = DType::I32);

 private:
  Graph& graph_;
  Evaluator evaluator_;
  GrowthBudget growth_budget_;
  Discontinuities discontinuities_;
  std::string stem_;
  Origins origins_;
  /// A few permutations and shapes recur all over a graph, so they share their storage.
  std::map<std::pair<DType, Ints>, Constant> short_lists_;
};

/// Whether a name was made up by a builder, and is no name from the source model.
bool is_derived_name(std::string_view name);
/// The part of a name that is the source model's.
std::string stem_of(const std::string& name);

}  // namespace circlet
