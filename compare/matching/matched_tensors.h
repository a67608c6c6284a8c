#pragma once

// Matches the intermediate tensors of the reference (A) with those of the candidate (B).

#include <deque>
#include <functional>
#include <unordered_map>

#include "compare/matching/layout_mapping.h"
#include "compare/runners.h"

namespace circlet {

struct TensorMatch {
  const Value* a;
  const Value* b;
  LayoutMapping mapping = {};

  const Value* in(Side side) const { return side == Side::Reference ? a : b; }
};

/// The tensors of two main graphs that share a port, a name or an origin, and how alike they are on one input.
class MatchedTensors {
 public:
  /// The models must outlive it, be two objects, and accept `inputs`.
  MatchedTensors(ModelPair& models, std::vector<Tensor> inputs, Mode mode, const Tolerance& tolerance);

  const Model& model(Side side) const { return models_.model(side); }
  /// Null for a value without a match.
  const TensorMatch* of(const Value* value) const;
  /// What a value of either model held, if it is small. Otherwise an empty Tensor.
  Tensor small_tensor(const Value* value) const;
  /// Runs A again, and returns what it holds for each of `matches`, in the declared type.
  std::vector<Tensor> tensors_of(const std::vector<const TensorMatch*>& matches) const;

 private:
  using Visitor = std::function<void(const Value*, const Tensor&)>;

  void pair_ports();
  void pair_by(const std::function<std::string(const Value&)>& key);
  void pair(const Value* a, const Value* b);
  void find_mappings(const Tolerance& tolerance);
  /// The tensors are valid only during each call.
  void trace(Side side, const Visitor& visit) const;

  ModelPair& models_;
  std::vector<Tensor> inputs_;
  Mode mode_;
  std::deque<TensorMatch> matches_;
  std::unordered_map<const Value*, TensorMatch*> by_value_;
  std::unordered_map<const Value*, Tensor> small_;
};

}  // namespace circlet
