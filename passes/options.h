#pragma once

#include <span>
#include <string>
#include <string_view>

namespace circlet {

/// What to do to a model. The members are named as the flags, and with none set nothing changes.
struct Options {
  /// "one", "onert", "npu", or empty for none.
  std::string target = {};
  bool O0 = false;
  bool O1 = false;

  bool fuse_layernorm = false;
  bool fuse_rmsnorm = false;
  bool fuse_instnorm = false;
  bool fuse_groupnorm = false;
  bool fuse_mvn = false;
  bool keep_norms = false;

  bool ln_to_instnorm = false;
  bool ln_to_batched_instnorm = false;
  bool ln_to_rmsnorm = false;
  bool decompose_norms = false;

  bool cleans_up() const { return O1 || (!target.empty() && !O0); }
  bool operator==(const Options&) const = default;
};

struct Flag {
  std::string_view name;
  bool Options::* member;
  std::string_view help;
  /// Whether a newcomer needs to see it.
  bool is_common = false;
};

std::span<const Flag> all_flags();

/// Throws if two options contradict each other, or the target is unknown.
void check(const Options& options);

}  // namespace circlet
