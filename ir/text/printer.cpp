#include "ir/text/printer.h"

#include <algorithm>
#include <cctype>
#include <unordered_set>

namespace circlet {
namespace {

constexpr int64_t max_elements_shown = 16;

std::string number_text(float number) {
  std::string text = fmt::format("{}", number);
  return text.find_first_not_of("-0123456789") == text.npos ? text + ".0" : text;
}

std::string type_text(const Type& type, TextStyle style) {
  const std::shared_ptr<const Quantization>& q = type.quantization;
  std::string text = to_string(type);
  // Unlike a message, the text tells which unnamed dimensions are equal.
  const std::string shape = fmt::format("[{}]", fmt::join(type.shape, ","));
  text.replace(text.find('['), to_string(type.shape).size(), shape);
  if (style != TextStyle::Complete || !q || !q->is_per_axis()) return text;
  const std::string block = q->block_size > 0 ? fmt::format(" block {}", q->block_size) : "";
  return fmt::format("{}{}<axis {}{} [{}] {}>", type.dtype, shape, q->axis, block, fmt::join(q->scales, ","),
                     q->zero_points);
}

std::string constant_text(const Type& type, const Constant& constant, TextStyle style) {
  const bool floats = is_float(type.dtype);
  const int64_t max_shown = style == TextStyle::Complete ? element_limit : max_elements_shown;
  if (constant.size() > max_shown || constant.dtype() != type.dtype) return fmt::format("{}{{...}}", type);
  std::vector<std::string> elements;
  if (floats) {
    for (const double x : constant.load().to_doubles()) elements.push_back(number_text(static_cast<float>(x)));
  } else {
    for (const int64_t x : constant.load().to_ints()) elements.push_back(std::to_string(x));
  }
  const bool plain = !type.quantization && (type.dtype == DType::F32 || type.dtype == DType::I32);
  if (plain && type.shape.rank() == 0) return elements[0];
  if (plain && type.shape.rank() == 1 && !floats) return fmt::format("[{}]", fmt::join(elements, ","));
  return fmt::format("{}{{{}}}", type_text(type, style), fmt::join(elements, ","));
}

struct AttributeText {
  std::string operator()(int64_t number) const { return std::to_string(number); }
  std::string operator()(float number) const { return number_text(number); }
  std::string operator()(const std::string& text) const { return quote(text); }
  std::string operator()(const Ints& numbers) const { return to_string(numbers); }
  std::string operator()(const std::vector<float>& numbers) const {
    return fmt::format("[{}]", fmt::join(numbers, ","));
  }
};

}  // namespace

std::string name_text(const std::string& name) {
  const auto is_plain = [](unsigned char letter) { return std::isalnum(letter) || letter == '_'; };
  return !name.empty() && std::ranges::all_of(name, is_plain) ? name : quote(name);
}

std::string to_text(const Attributes& attributes) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : attributes)
    parts.push_back(name_text(name) + "=" + std::visit(AttributeText(), *value));
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string to_text(const Graph& graph, TextStyle style) {
  std::vector<std::string> names(graph.value_count());
  std::unordered_set<std::string> taken;
  const auto fresh_name = [&](const Value& value) {
    std::string name = value.name;
    while (!taken.insert(name).second) name += fmt::format("#{}", value.id);
    return name_text(name);
  };
  const auto operand = [&](const Value* value) -> std::string {
    if (!value) return "_";
    if (value->constant) return constant_text(value->type, *value->constant, style);
    std::string& name = names[value->id];
    if (name.empty()) name = fresh_name(*value);
    return name;
  };

  std::string text;
  for (const Value* input : graph.inputs())
    text += fmt::format("input {}: {}\n", operand(input), type_text(input->type, style));
  for (const Node* node : graph.nodes()) {
    std::vector<std::string> arguments, results, types;
    for (const Value* input : node->inputs) arguments.push_back(operand(input));
    while (!arguments.empty() && arguments.back() == "_") arguments.pop_back();
    if (node->attributes != Attributes()) arguments.push_back(to_text(node->attributes));
    for (const Value* output : node->outputs) {
      results.push_back(operand(output));
      types.push_back(type_text(output->type, style));
    }
    text += fmt::format("{} = {}({}): {}\n", fmt::join(results, ", "), name_text(op_name(*node)),
                        fmt::join(arguments, ", "), fmt::join(types, ", "));
  }
  for (const auto& [name, value] : graph.outputs()) {
    const std::string shown = operand(value), port = name_text(name);
    text += fmt::format("output {}{}\n", shown, shown == port ? "" : " as " + port);
  }
  return text;
}

std::string to_text(const Model& model, TextStyle style) {
  std::string text = to_text(model.main(), style);
  for (size_t i = 1; i < model.graphs.size(); ++i)
    text += fmt::format("graph // {}\n{}", i, to_text(model.graphs[i], style));
  return text;
}

}  // namespace circlet
