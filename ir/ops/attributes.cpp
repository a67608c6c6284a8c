#include "ir/ops/attributes.h"

#include <algorithm>

namespace circlet {

Attributes::Attributes(std::initializer_list<Attribute> attributes) {
  for (const Attribute& attribute : attributes) set(attribute);
}

const AttributeValue* Attributes::find(std::string_view name) const {
  const auto found = std::ranges::find(attributes_, name, &Attribute::name);
  return found != attributes_.end() && found->value ? &*found->value : nullptr;
}

void Attributes::set(Attribute attribute) {
  auto place = std::ranges::lower_bound(attributes_, attribute.name, {}, &Attribute::name);
  if (place != attributes_.end() && place->name == attribute.name) place = attributes_.erase(place);
  if (attribute.value) attributes_.insert(place, std::move(attribute));
}

Attributes Attributes::with(Attribute attribute) const {
  Attributes result = *this;
  result.set(std::move(attribute));
  return result;
}

}  // namespace circlet
