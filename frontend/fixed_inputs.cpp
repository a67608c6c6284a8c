#include "frontend/fixed_inputs.h"

#include <algorithm>
#include <charconv>

#include "frontend/selection.h"
#include "ir/build/op_builders.h"
#include "support/text.h"

namespace circlet {
namespace {

template <class Number>
Tensor parse_numbers(const std::vector<std::string>& texts, DType dtype) {
  std::vector<Number> numbers;
  for (const std::string& text : texts) {
    const std::string word = equal_in_any_case(text, "true") ? "1" : equal_in_any_case(text, "false") ? "0" : text;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), numbers.emplace_back());
    require(error == std::errc() && *end == '\0', "{} is no value of type {}", quote(text), dtype);
  }
  const Tensor exact = Tensor::of({std::ssize(numbers)}, numbers), stored = exact.converted(dtype);
  require(is_float(dtype) || identical(stored.converted(exact.dtype()), exact), "its values do not fit {}", dtype);
  return stored;
}

}  // namespace

FixedInputs::FixedInputs(const ImportOptions& options, const std::vector<std::string>& inputs) {
  std::vector<std::string> names;
  for (const std::string_view item : options.fix_input) {
    const bool is_list = item.ends_with(']');
    const size_t mark = item.rfind(is_list ? '[' : '=');
    require<UsageError>(mark != item.npos, "--fix_input takes a list such as flag=true,scales=[0.5,1]");
    std::string_view name = trimmed(item.substr(0, mark));
    if (is_list && name.ends_with('=')) name = trimmed(name.substr(0, name.size() - 1));
    const auto numbers = split_list(item.substr(mark + 1, item.size() - mark - (is_list ? 2 : 1)));
    numbers_[names.emplace_back(name)] = {numbers.begin(), numbers.end()};
  }
  require_names("--fix_input", "input", names, inputs);
}

Expr FixedInputs::value(Builder& builder, const std::string& name, const Type& type) const {
  return in_context("--fix_input", [&] {
    require(!type.quantization, "a quantized input cannot be fixed");
    const std::vector<std::string>& texts = numbers_.at(name);
    const Expr numbers = builder.constant(is_float(type.dtype) ? parse_numbers<double>(texts, type.dtype)
                                                               : parse_numbers<int64_t>(texts, type.dtype));
    Expr filled;
    if (texts.size() == 1 && !try_input([&] { filled = broadcast_to(reshape(numbers, {}), type.shape); }))
      return filled;
    Shape shape = type.shape;
    const auto is_dynamic = [](const Dim& dim) { return !dim.is_static(); };
    require(std::ranges::count_if(shape, is_dynamic) <= 1, "give its shape {} with --input_shapes", shape);
    std::ranges::replace_if(shape, is_dynamic, -1);
    require(may_equal(type.shape.elements(), std::ssize(texts)), "{} values do not fit {}", texts.size(), type);
    return reshape(numbers, shape);
  });
}

}  // namespace circlet
