#include "passes/engine/pass.h"

#include "target/target_file.h"

namespace circlet {

PassContext::PassContext(PipelineOptions options) : options_(std::move(options)) {
  if (!options_.target.empty()) target_ = load_target(options_.target);
  if (options_.O0 && target_ && target_->takes_unoptimized_erf)
    target_->operators[Op::Erf] = {TypeSet::plain(DType::F32)};
}

const Target& PassContext::target() const {
  require<UsageError>(has_target(), "it needs a --target");
  return *target_;
}

}  // namespace circlet
