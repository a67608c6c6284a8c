#pragma once

#include <functional>
#include <map>

#include "compare/runners.h"

namespace circlet {

/// One input, with the float32 outputs of both models on it.
struct SampleRun {
  const std::vector<Tensor>& inputs;
  const std::vector<Tensor>& a32;
  const std::vector<Tensor>& b32;
};

/// For each of `outputs` that is discrete: how many elements differ in B although A is stable there, which is to say
/// that they stay when the rounded operands of A's discontinuities are jittered by the tolerance. So a tie does not
/// count. Each call of `nearby_inputs` gives the inputs for one jittered run.
std::map<size_t, int64_t> count_stable_differences(ModelPair& pair, const SampleRun& run,
                                                   const std::vector<size_t>& outputs,
                                                   const std::function<std::vector<Tensor>()>& nearby_inputs,
                                                   const CompareOptions& options);

}  // namespace circlet
