#include "frontend/selection.h"

#include <algorithm>
#include <ranges>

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
  const auto keys = std::views::keys(map);
  return {keys.begin(), keys.end()};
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
      if (!is_named(size)) continue;
      dim_names_.insert(to_string(size));
      for (const std::string& part : symbols_of(as_formula(size))) dim_names_.insert(part);
    }
    const auto given = options_.input_shapes.find(input.name);
    if (given == options_.input_shapes.end()) continue;
    in_context("--input_shapes: input " + quote(input.name), [&] { input.shape = learn(input.shape, given->second); });
  }
  for (const Input& input : inputs) {
    const bool has_dynamic_batch = input.shape && input.shape->rank() > 0 && !input.shape->front().is_static();
    if (options_.dynamic_batch_to_single_batch && has_dynamic_batch) dims_.emplace(to_string(input.shape->front()), 1);
  }
  for (Input& input : inputs) {
    if (!input.shape) continue;
    for (Dim& size : *input.shape) size = value_of(size);
  }
  return inputs;
}

Dim ShapeSpecializer::value_of(const Dim& dim) const {
  if (dim.is_static()) return dim;
  if (const auto known = dims_.find(to_string(dim)); known != dims_.end()) return known->second;
  const std::optional<int64_t> value = formula_value(dim, dims_);
  if (!value) return dim;
  require(*value >= 0, "--dim: {} comes to {}", quote(to_string(dim)), *value);
  return *value;
}

Shape ShapeSpecializer::learn(const std::optional<Shape>& declared, const Ints& given) {
  Shape shape = given;
  require(!declared || declared->size() == given.size(), "{} contradicts the model's {}", given,
          declared.value_or(shape));
  for (size_t axis = 0; axis < given.size(); ++axis) {
    const Dim own = declared ? (*declared)[axis] : Dim::unknown();
    if (given[axis] == -1) shape[axis] = own;
    require(may_equal(own, shape[axis]), "{} contradicts the model's {}", given, declared.value_or(shape));
    if (own.is_static() || given[axis] == -1) continue;
    const auto& [name, size] = *dims_.emplace(to_string(own), given[axis]).first;
    require(size == given[axis], "{} makes {} {}, but it is also given as {}", given, quote(name), given[axis], size);
  }
  check_limits(shape);
  return shape;
}

void ShapeSpecializer::require_all_found() const {
  require_names("--input_shapes", "input", keys_of(options_.input_shapes), {input_names_.begin(), input_names_.end()});
  require_names("--dim", "dynamic dimension", keys_of(options_.dims), {dim_names_.begin(), dim_names_.end()});
}

}  // namespace circlet
