#include "ir/constant.h"

#include "ir/constant_views.h"

namespace circlet {
namespace {

/// The recipe of a view is this, its extents, a blank and its storage.
constexpr std::string_view view_recipe = "view";

}  // namespace

Constant::Constant(Tensor tensor)
    : source_(std::make_shared<const Source>(
          Source{tensor.dtype(), tensor.extents(), [held = std::move(tensor)] { return held; }, 0, {}})) {}

Constant::Constant(DType dtype, Ints extents, std::function<Tensor()> make, int steps, std::string recipe)
    : source_(std::make_shared<const Source>(
          Source{dtype, std::move(extents), std::move(make), steps, std::move(recipe)})) {}

std::string Constant::identity() const {
  return source_->recipe.empty() ? fmt::format("{}", fmt::ptr(source_.get())) : source_->recipe;
}

Constant view_of(const Constant& stored, const Ints& extents) {
  return {stored.dtype(), extents, [stored, extents] { return stored.load().reshaped(extents); }, stored.steps(),
          fmt::format("{}{} {}", view_recipe, fmt::join(extents, ","), storage_of(stored))};
}

std::string storage_of(const Constant& constant) {
  const std::string identity = constant.identity();
  return identity.starts_with(view_recipe) ? identity.substr(identity.find(' ') + 1) : identity;
}

}  // namespace circlet
