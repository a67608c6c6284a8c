#pragma once

// The flags of ONE's circle2circle and onnx2circle, and what each means here.

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "passes/engine/pass.h"

namespace circlet {

/// One of our rules or passes by its name. A rule may be narrowed to a part of what it matches.
struct Job {
  std::string_view name;
  /// Only at a node of one of these operators,
  std::vector<Op> at = {};
  /// and only if one of these makes an operand of it.
  std::vector<Op> after = {};
};

struct OneFlag {
  enum class Kind : uint8_t {
    Rewrites,  ///< Runs `jobs`.
    Shared,    ///< An option that our programs have under the same name.
    Idle,      ///< Accepted, with nothing to do.
    Refused,   ///< Stops the run if it `would_touch` a graph.
  };
  std::string_view name;
  Kind kind;
  /// What it does, or why it does not.
  std::string_view text;
  std::vector<Job> jobs = {};
  bool (*would_touch)(const Graph&) = nullptr;
};

std::span<const OneFlag> one_flags();
/// The line that `--help-all` and the manual have for it.
std::string summary_of(const OneFlag& flag);

/// The work that some of those flags ask for, and no other.
class OneSelection {
 public:
  /// Throws for a name that is no flag.
  explicit OneSelection(const std::set<std::string>& names);

  /// Throws if a refused flag would have changed the model.
  void check(const Model& model) const;
  /// What makes more of the graph visible to other passes, and so comes before them.
  Stage opening() const;
  /// Everything. It comes after other passes, which could undo it.
  std::vector<Stage> closing() const;

 private:
  std::vector<const OneFlag*> flags_;
  std::vector<Job> jobs_;
};

}  // namespace circlet
