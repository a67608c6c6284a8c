#pragma once

// Which tensor inside one model stands for which inside another.

#include <deque>
#include <functional>
#include <unordered_map>

#include "interpreter/compare/reading.h"
#include "interpreter/compare/runners.h"

namespace circlet {

struct Twin {
  const Value* a;
  const Value* b;
  Reading reading = {};

  const Value* in(Party party) const { return party == Party::A ? a : b; }
};

/// The tensors of two main graphs that share a port, a name or an origin, and how alike they are on one input.
class Twins {
 public:
  /// The models must outlive it, be two objects, and accept `inputs`.
  Twins(ModelPair& models, std::vector<Tensor> inputs, Mode mode, const Tolerance& tolerance);

  const Model& model(Party party) const { return models_.model(party); }
  /// Null for a value without a twin.
  const Twin* of(const Value* value) const;
  /// What a value of either model held, if it is small. Otherwise an empty Tensor.
  Tensor small_tensor(const Value* value) const;
  /// Runs A again, and returns what it holds for each of `twins`, in the declared type.
  std::vector<Tensor> tensors_of(const std::vector<const Twin*>& twins) const;

 private:
  using Visitor = std::function<void(const Value*, const Tensor&)>;

  void pair_ports();
  void pair_by(const std::function<std::string(const Value&)>& key);
  void pair(const Value* a, const Value* b);
  void read_all(const Tolerance& tolerance);
  /// The tensors are valid only during each call.
  void trace(Party party, const Visitor& visit) const;

  ModelPair& models_;
  std::vector<Tensor> inputs_;
  Mode mode_;
  std::deque<Twin> twins_;
  std::unordered_map<const Value*, Twin*> by_value_;
  std::unordered_map<const Value*, Tensor> small_;
};

}  // namespace circlet
