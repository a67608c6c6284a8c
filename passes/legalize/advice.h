#pragma once

#include <map>
#include <string>

#include "ir/model.h"
#include "passes/engine/remark.h"
#include "target/target.h"

namespace circlet {

/// What the user can do about a node that legalization has left illegal.
class Advice {
 public:
  /// It needs the model as it was read, whose tensors have the names that flags take.
  explicit Advice(const Model& source);

  /// The end of a sentence, or nothing.
  std::string operator()(const Target& target, const Node& node, const Remarks& remarks) const;

 private:
  /// By the origin of a NON_MAX_SUPPRESSION_V4, the tensors that the source's node reads.
  std::map<std::string, std::vector<std::string>> detection_inputs_;
};

}  // namespace circlet
