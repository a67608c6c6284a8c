#include "ir/types/constant.h"

#include "ir/types/constant_views.h"

namespace circlet {
namespace {

/// The cache key of a view is this, its extents, a blank and its storage.
constexpr std::string_view view_key = "view";

}  // namespace

Constant::Constant(Tensor tensor)
    : source_(std::make_shared<const Source>(
          Source{tensor.dtype(), tensor.extents(), [held = std::move(tensor)] { return held; }, 0, {}})) {}

Constant::Constant(DType dtype, Ints extents, std::function<Tensor()> make, int steps, std::string cache_key)
    : source_(std::make_shared<const Source>(
          Source{dtype, std::move(extents), std::move(make), steps, std::move(cache_key)})) {}

Constant Constant::with_unaligned_view(std::function<Tensor()> view) const {
  Source source = *source_;
  source.view = std::move(view);
  Constant viewed = *this;
  viewed.source_ = std::make_shared<const Source>(std::move(source));
  return viewed;
}

std::string Constant::identity() const {
  return source_->cache_key.empty() ? fmt::format("{}", fmt::ptr(source_.get())) : source_->cache_key;
}

Constant view_of(const Constant& stored, const Ints& extents) {
  return {stored.dtype(), extents, [stored, extents] { return stored.load().reshaped(extents); }, stored.steps(),
          fmt::format("{}{} {}", view_key, fmt::join(extents, ","), storage_of(stored))};
}

std::string storage_of(const Constant& constant) {
  const std::string identity = constant.identity();
  return identity.starts_with(view_key) ? identity.substr(identity.find(' ') + 1) : identity;
}

}  // namespace circlet
