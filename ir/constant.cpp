#include "ir/constant.h"

namespace circlet {

Constant::Constant(Tensor tensor)
    : source_(std::make_shared<const Source>(
          Source{tensor.dtype(), tensor.extents(), [held = std::move(tensor)] { return held; }, 0, {}})) {}

Constant::Constant(DType dtype, Ints extents, std::function<Tensor()> make, int steps, std::string recipe)
    : source_(std::make_shared<const Source>(
          Source{dtype, std::move(extents), std::move(make), steps, std::move(recipe)})) {}

std::string Constant::identity() const {
  return source_->recipe.empty() ? fmt::format("{}", fmt::ptr(source_.get())) : source_->recipe;
}

}  // namespace circlet
