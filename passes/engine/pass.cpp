#include "passes/engine/pass.h"

namespace circlet {

PassContext::PassContext(PipelineOptions options) : options_(std::move(options)) {
  if (!options_.target.empty()) target_ = builtin_target(options_.target);
  // ONE's own converter writes Erf as it is, for circle2circle to fuse into GELU.
  if (options_.O0 && options_.target == "one") target_->rows.push_back({{Op::Erf}, TypeSet::plain(DType::F32)});
}

const Target& PassContext::target() const {
  require<UsageError>(has_target(), "it needs a --target");
  return *target_;
}

}  // namespace circlet
