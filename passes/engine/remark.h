#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace circlet {

/// One thing that a pass did or left undone, for `--explain` and the reports.
struct Remark {
  enum class Kind : uint8_t {
    NormLowered,    ///< What a normalization became.
    Declined,       ///< Why a rule that matched did not apply.
    TransposeLeft,  ///< Which operators keep a TRANSPOSE from being removed.
    StaysFloat,     ///< Why an operator of a quantized model computes in floats.
    Notice,         ///< What the user should see even without `--explain`.
  };
  Kind kind;
  Origins origins;
  std::string text;
};

using Remarks = std::vector<Remark>;

}  // namespace circlet
