#pragma once

#include <optional>

#include "passes/engine/rule.h"

namespace circlet {

/// A FULLY_CONNECTED or a convolution whose float weights and bias are constant, as a linear map between the
/// last axes of its input and its result. Edits make new constants, which `build` puts into a new node.
/// An edit throws Unsupported if it would change more than rounding (rounding.h), or copy too many weights.
class LinearOp {
 public:
  static std::optional<LinearOp> of(const Node& node, Builder& builder);

  Expr input() const { return input_; }
  Expr weights() const { return weights_; }
  /// Of the node as it was.
  Expr result() const { return input_.builder()(node_->output()); }
  /// Whether it is constant along every axis but the last of a tensor of that shape, which it does not widen.
  static bool is_per_channel(const Shape& parameter, const Shape& tensor);

  /// Makes the layer compute `op(layer(x), parameter)`, for ADD, SUB, MUL or DIV.
  void append(Op op, Expr parameter);
  /// Whether `prepend` is exact: zero padding would not be shifted.
  bool can_prepend(bool with_shift) const;
  /// Makes the layer compute `layer(x * scale + shift)`. Either may be left out.
  void prepend(Expr scale, Expr shift);
  Expr build(Expr input) const;

 private:
  LinearOp(const Node& node, Builder& builder);

  /// A layer with trained weights has no exact result to preserve, whatever reads it.
  void require_free_rounding() const;
  void set_weights(Expr weights);
  void add_to_bias(Expr shift);

  const Node* node_;
  Expr input_, weights_, bias_;
};

/// Folds constant arithmetic before and after a layer into its weights and bias.
Rules weight_rules();
/// Only what leaves the weights as they are.
Rules bias_rules();

}  // namespace circlet
