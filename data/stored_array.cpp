#include "data/stored_array.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

namespace circlet {

StoredArray as_stored_array(const Tensor& tensor) {
  return {tensor.dtype(), tensor.extents(), [tensor, offset = size_t{0}](const Ints& extents) mutable {
            const size_t size = product(extents) * byte_width(tensor.dtype());
            return Tensor::copy_of(tensor.dtype(), extents,
                                   tensor.bytes().subspan(std::exchange(offset, offset + size), size));
          }};
}

StoredArray with_context(const std::string& context, StoredArray array) {
  array.next = [context, next = std::move(array.next)](const Ints& extents) {
    return in_context(context, [&] { return next(extents); });
  };
  return array;
}

std::string unnamed_array(size_t position) { return fmt::format("arr_{}", position); }

std::vector<std::string> array_names_for(const std::vector<std::string>& ports, std::vector<std::string> arrays) {
  if (ports.size() == 1 && arrays.size() == 1) return arrays;
  const auto has = [&](const std::string& name) { return std::ranges::count(arrays, name) > 0; };
  std::vector<std::string> names;
  for (const std::string& port : ports) {
    names.push_back(has(port) ? port : unnamed_array(names.size()));
    if (has(names.back())) continue;
    require(!arrays.empty(), "it has no array");
    std::ranges::transform(arrays, arrays.begin(), quote);
    fail("it has no array {}, but only {}", quote(port), fmt::join(arrays, ", "));
  }
  return names;
}

}  // namespace circlet
