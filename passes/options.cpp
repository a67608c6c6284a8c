#include "passes/options.h"

#include <algorithm>
#include <array>
#include <vector>

#include "ir/error.h"
#include "passes/targets/target.h"

namespace circlet {
namespace {

constexpr auto flags = std::to_array<Flag>({
    {"O0", &Options::O0, "No clean-up: the naive import", true},
    {"O1", &Options::O1, "Fold, simplify and fuse, with stock operators only", true},
    {"fuse_layernorm", &Options::fuse_layernorm, "Write each LayerNorm as one CUSTOM operator", true},
    {"ln_to_instnorm", &Options::ln_to_instnorm, "Write each LayerNorm as INSTANCE_NORM between Transposes", true},
    {"ln_to_batched_instnorm", &Options::ln_to_batched_instnorm, "The same with rows as the batch, and no Transpose"},
    {"ln_to_rmsnorm", &Options::ln_to_rmsnorm, "Write each LayerNorm as MEAN, SUB and RMS_NORM"},
    {"fuse_rmsnorm", &Options::fuse_rmsnorm, "Write each RMSNorm as RMS_NORM"},
    {"fuse_instnorm", &Options::fuse_instnorm, "Write each InstanceNorm as INSTANCE_NORM"},
    {"fuse_groupnorm", &Options::fuse_groupnorm, "Write each GroupNorm as one CUSTOM operator"},
    {"fuse_mvn", &Options::fuse_mvn, "Write each MeanVarianceNormalization as one CUSTOM operator"},
    {"keep_norms", &Options::keep_norms, "Write every normalization as one operator", true},
    {"decompose_norms", &Options::decompose_norms, "Write every normalization as primitives", true},
    {"convert_nchw_to_nhwc", &Options::convert_nchw_to_nhwc, "Assign layouts as --O1 does, without its other work"},
});

void allow_one_of(const Options& options, std::initializer_list<bool Options::*> members) {
  std::vector<std::string_view> given;
  for (const Flag& flag : flags) {
    if (options.*flag.member && std::ranges::count(members, flag.member) > 0) given.push_back(flag.name);
  }
  require(given.size() <= 1, "--{} contradict each other: choose one", fmt::join(given, " and --"));
}

}  // namespace

std::span<const Flag> all_flags() { return flags; }

void check(const Options& options) {
  allow_one_of(options, {&Options::O0, &Options::O1});
  allow_one_of(options, {&Options::keep_norms, &Options::decompose_norms});
  allow_one_of(options, {&Options::ln_to_instnorm, &Options::ln_to_batched_instnorm, &Options::ln_to_rmsnorm});
  if (!options.target.empty()) target_for(options);
}

}  // namespace circlet
