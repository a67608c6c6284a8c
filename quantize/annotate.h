#pragma once

// The first step: which tensors share a scale. It needs no samples.

#include <map>
#include <set>
#include <string>

#include "ir/metadata/states.h"
#include "quantize/precision/precisions.h"

namespace circlet::quantizer {

/// The quantizer's tables go by the names of tensors, so this comes before all else. An input that several signatures
/// have keeps its name, and counts as one tensor.
void keep_names_unique(Model& model);

/// The inputs of a graph and the results of its nodes.
std::vector<const Value*> computed_values(const Graph& graph);

/// Disjoint sets of tensors, from any graphs of a model. Each set gets one range.
class ScaleGroups {
 public:
  void join(const std::string& a, const std::string& b);
  /// All that matters of `part` reappears in `whole`, whose range then serves both.
  void cover(const std::string& part, const std::string& whole);
  /// The two ports get one type, scale and zero point, so that integers pass from one to the other as they are.
  void tie(const std::string& port, const std::string& other);

  /// The same name for all tensors of a group.
  std::string group_of(std::string tensor) const;
  bool is_covered(const std::string& tensor) const { return covered_.contains(tensor); }
  bool is_tied(const std::string& port) const { return tied_.contains(port); }

 private:
  /// A union-find forest, and the height of each tree.
  std::map<std::string, std::string> parents_;
  std::map<std::string, int> heights_;
  std::set<std::string> covered_, tied_;
};

/// Whether it is a decoder's input of tokens, perhaps in another shape or type.
bool holds_tokens(const Value& value, const States& states);

/// Groups each tensor with the one that it only becomes a part of, which saves a QUANTIZE on the way, and ties the
/// ports of each state, and those that have one name in several signatures.
ScaleGroups annotate(const Model& model, const Precisions& precisions = {});

}  // namespace circlet::quantizer
