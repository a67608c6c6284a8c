#include "frontend/selection.h"

#include <algorithm>

#include "ir/metadata/dim_names.h"

namespace circlet {
namespace {

/// `known` in its own order or, if that is long, those that begin and end most like `name`.
std::string listing(const std::string& name, std::vector<std::string> known) {
  constexpr size_t max_listed = 12;
  if (known.empty()) return "it has none with a name";
  const size_t count = known.size();
  if (count > max_listed) {
    const auto distance = [&](const std::string& other) {
      const auto front = std::ranges::mismatch(name, other).in1 - name.begin();
      const auto back = std::mismatch(name.rbegin(), name.rend(), other.rbegin(), other.rend()).first - name.rbegin();
      return std::pair(-front - back, std::string_view(other));
    };
    std::ranges::partial_sort(known, known.begin() + max_listed, {}, distance);
    known.resize(max_listed);
  }
  std::ranges::transform(known, known.begin(), quote);
  return fmt::format("{} {}", count > max_listed ? fmt::format("the nearest of its {} are", count) : "it has",
                     fmt::join(known, ", "));
}

template <class Map>
std::vector<std::string> keys_of(const Map& map) {
  std::vector<std::string> keys;
  keys.reserve(map.size());
  for (const auto& entry : map) keys.push_back(entry.first);
  return keys;
}

}  // namespace

void require_names(std::string_view flag, std::string_view kind, const std::vector<std::string>& given,
                   const std::vector<std::string>& known) {
  for (const std::string& name : given) {
    const auto matches = std::ranges::count(known, name);
    if (matches == 0) fail("{}: the model has no {} {}; {}", flag, kind, quote(name), listing(name, known));
    require(matches == 1, "{}: {} is the name of more than one {}", flag, quote(name), kind);
    require(std::ranges::count(given, name) == 1, "{}: {} is given twice", flag, quote(name));
  }
}

void report_extra_input(const ImportOptions& options, const std::string& name) {
  options.notify(fmt::format("input {} stays, since the outputs need it besides those of --inputs", quote(name)));
}

std::vector<ShapeSpecializer::Input> ShapeSpecializer::fixed(std::vector<Input> inputs) {
  for (Input& input : inputs) {
    input_names_.insert(input.name);
    for (const Dim& size : input.shape.value_or(Shape())) {
      if (is_named(size)) dim_names_.insert(to_string(size));
    }
    const auto given = options_.input_shapes.find(input.name);
    if (given == options_.input_shapes.end()) continue;
    in_context("--input_shapes: input " + quote(input.name), [&] {
      check_limits(given->second);
      if (input.shape) learn(*input.shape, given->second);
    });
    input.shape = given->second;
  }
  for (const Input& input : inputs) {
    const bool has_dynamic_batch = input.shape && input.shape->rank() > 0 && !input.shape->front().is_static();
    if (options_.dynamic_batch_to_single_batch && has_dynamic_batch) dims_.emplace(to_string(input.shape->front()), 1);
  }
  for (Input& input : inputs) {
    if (!input.shape) continue;
    for (Dim& size : *input.shape) {
      if (const auto known = dims_.find(to_string(size)); !size.is_static() && known != dims_.end()) {
        size = known->second;
      }
    }
  }
  return inputs;
}

void ShapeSpecializer::learn(const Shape& declared, const Ints& given) {
  require(may_equal(declared, given), "{} contradicts the model's {}", given, declared);
  for (size_t axis = 0; axis < given.size(); ++axis) {
    if (declared[axis].is_static()) continue;
    const auto& [name, size] = *dims_.emplace(to_string(declared[axis]), given[axis]).first;
    require(size == given[axis], "{} makes {} {}, but it is also given as {}", given, quote(name), given[axis], size);
  }
}

void ShapeSpecializer::require_all_found() const {
  require_names("--input_shapes", "input", keys_of(options_.input_shapes), {input_names_.begin(), input_names_.end()});
  require_names("--dim", "dynamic dimension", keys_of(options_.dims), {dim_names_.begin(), dim_names_.end()});
}

}  // namespace circlet
