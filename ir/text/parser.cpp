#include "ir/text/parser.h"

#include <map>
#include <random>
#include <sstream>

#include "ir/text/lexer.h"
#include "ir/verify.h"
#include "support/text.h"

namespace circlet {
namespace {

/// `<scale,zero_point>`, `<axis N [scales] [zero_points]>`, or the same with `block N` after the axis.
Quantization parse_quantization(Lexer& lexer, const Shape& shape) {
  lexer.expect("<");
  Quantization result;
  if (lexer.skip("axis")) {
    result.axis = resolve_axis(parse_number<int64_t>(lexer.take()), shape.rank());
    if (lexer.skip("block")) result.block_size = parse_number<int32_t>(lexer.take());
    result.scales = parse_numbers<float>(lexer.list("[", ']'));
    result.zero_points = parse_numbers<int64_t>(lexer.list("[", ']'));
    const bool has_blocks = result.block_size > 0;
    const Dim count = has_blocks ? product(result.block_counts(shape.extents())) : shape[result.axis];
    require(result.block_size >= 0 && count == std::ssize(result.scales) && !result.scales.empty() &&
                (result.zero_points.size() == result.scales.size() || (has_blocks && result.zero_points.size() == 1)),
            "axis {} of {} needs a scale and a zero point for each {}", result.axis, shape,
            has_blocks ? "block" : "index");
  } else {
    result.scales = {parse_number<float>(lexer.take())};
    lexer.expect(",");
    result.zero_points = {parse_number<int64_t>(lexer.take())};
  }
  lexer.expect(">");
  return result;
}

Attribute parse_attribute(Lexer& lexer) {
  const std::string name = lexer.name();
  lexer.expect("=");
  if (lexer.peek().starts_with('"')) return {name, lexer.name()};
  if (lexer.peek() == "[") return {name, parse_numbers<int64_t>(lexer.list("[", ']'))};
  const std::string_view number = lexer.take();
  return is_integer_text(number) ? Attribute{name, parse_number<int64_t>(number)}
                                 : Attribute{name, parse_number<float>(number)};
}

Op parse_op(Lexer& lexer) {
  const std::string name = lexer.name();
  if (const std::optional<Op> op = op_named(name)) return *op;
  std::vector<std::string_view> names;
  for (const OpInfo& row : all_ops()) names.push_back(row.name);
  fail("there is no operator {}{}", quote(name), did_you_mean(name, names));
}

class ModelParser {
 public:
  ModelParser() { model_.graphs.emplace_back(); }

  void parse_line(Lexer lexer) {
    const bool is_keyword = lexer.peek_second() != "=" && lexer.peek_second() != ",";
    if (is_keyword && lexer.skip("graph")) {
      model_.graphs.emplace_back();
      values_.clear();
    } else if (is_keyword && lexer.skip("input")) {
      const std::string name = lexer.name();
      lexer.expect(":");
      define(graph().add_input(name, parse_type(lexer)));
    } else if (is_keyword && lexer.skip("output")) {
      const Value* value = parse_operand(lexer);
      require(value != nullptr, "an output cannot be left out");
      graph().add_output(lexer.skip("as") ? lexer.name() : value->name, value);
    } else if (!lexer.peek().empty()) {
      parse_definition(lexer);
    }
    if (!lexer.peek().empty()) fail("expected the end of the line before {}", quote(lexer.peek()));
  }

  Value parse_literal(Lexer& lexer) {
    Type type{DType::I32};
    std::vector<std::string_view> elements;
    if (dtype_named(lexer.peek())) {
      type = parse_type(lexer);
      elements = lexer.list("{", '}');
    } else if (lexer.peek() == "[") {
      elements = lexer.list("[", ']');
      type.shape = Ints{std::ssize(elements)};
    } else {
      const std::string_view word = elements.emplace_back(lexer.take());
      require(word.find_first_of("-0123456789") == 0 || word == "inf" || word == "nan", "{} is not defined",
              quote(word));
      if (!is_integer_text(word)) type.dtype = DType::F32;
    }
    const Ints extents = type.shape.extents();
    if (elements.size() == 1 && elements[0] == "...") {
      const auto make = [dtype = type.dtype, extents, seed = graph().value_count()] {
        return random_tensor(dtype, extents, seed);
      };
      return {.type = type, .constant = Constant(type.dtype, extents, make)};
    }
    require(std::ssize(elements) == product(extents), "{} has {} elements, not {}", type, product(extents),
            elements.size());
    const Tensor exact = is_float(type.dtype) ? Tensor::of(extents, parse_numbers<double>(elements))
                                              : Tensor::of(extents, parse_numbers<int64_t>(elements));
    const Tensor stored = exact.converted(type.dtype);
    require(is_float(type.dtype) || stored.to_ints() == exact.to_ints(), "an element does not fit {}", type.dtype);
    return {.type = type, .constant = stored};
  }

  Model finish() && {
    verify(model_);
    return std::move(model_);
  }

 private:
  Graph& graph() { return model_.graphs.back(); }

  void define(const Value* value) {
    require(values_.emplace(value->name, value).second, "{} is defined twice", quote(value->name));
  }

  /// Any text but a number is a symbol.
  Dim parse_dim(std::string_view text) {
    if (is_integer_text(text)) return parse_number<int64_t>(text);
    const std::string name(text);
    if (!dims_.contains(name)) dims_[name] = text.find('?') == text.npos ? Dim::symbol(name) : Dim::unknown();
    return dims_[name];
  }

  Type parse_type(Lexer& lexer) {
    const std::string_view name = lexer.take();
    const std::optional<DType> dtype = dtype_named(name);
    if (!dtype) fail("{} is no element type, such as f32, i64 or bool", quote(name));
    Type type{*dtype};
    for (const std::string_view dim : lexer.list("[", ']')) type.shape.push_back(parse_dim(dim));
    check_limits(type.shape);
    if (lexer.peek() == "<") type.quantization = std::make_shared<Quantization>(parse_quantization(lexer, type.shape));
    return type;
  }

  const Value* parse_operand(Lexer& lexer) {
    if (lexer.skip("_")) return nullptr;
    const bool is_type = dtype_named(lexer.peek()) && lexer.peek_second() == "[";
    if (!is_type && values_.contains(Lexer(lexer).name())) return values_[lexer.name()];
    return graph().add_value(parse_literal(lexer));
  }

  /// `name = literal`, or `names = OPERATOR(operands, attributes): types`.
  void parse_definition(Lexer& lexer) {
    std::vector<std::string> names{lexer.name()};
    while (lexer.skip(",")) names.push_back(lexer.name());
    lexer.expect("=");
    if (lexer.peek_second() != "(") {
      Value constant = parse_literal(lexer);
      require(names.size() == 1, "a constant has one name");
      constant.name = names[0];
      return define(graph().add_value(std::move(constant)));
    }
    Node node{.op = parse_op(lexer), .origins = {names[0]}};
    for (lexer.expect("("); !lexer.skip(")"); lexer.skip(",")) {
      if (lexer.peek_second() == "=") {
        node.attributes.set(parse_attribute(lexer));
      } else {
        node.inputs.push_back(parse_operand(lexer));
      }
    }
    const std::vector<Type> types = parse_result_types(lexer, node);
    require(types.size() == names.size(), "it has {} results, not {}", types.size(), names.size());
    std::vector<Value> results;
    for (size_t i = 0; i < types.size(); ++i) results.push_back({.name = names[i], .type = types[i]});
    for (const Value* result : graph().add_node(std::move(node), std::move(results))->outputs) define(result);
  }

  std::vector<Type> parse_result_types(Lexer& lexer, const Node& node) {
    if (!lexer.skip(":")) return infer_types(node.view());
    // A formula such as 2*n is a symbol like any other, unless inference gives it.
    for (const Type& type : info(node.op).infer ? infer_types(node.view()) : std::vector<Type>()) {
      for (const Dim& dim : type.shape) dims_.emplace(to_string(dim), dim);
    }
    std::vector<Type> types{parse_type(lexer)};
    while (lexer.skip(",")) types.push_back(parse_type(lexer));
    return types;
  }

  Model model_;
  /// Of the current graph.
  std::map<std::string, const Value*> values_;
  std::map<std::string, Dim> dims_;
};

}  // namespace

Model parse_model(std::string_view text) {
  if (constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF"; text.starts_with(byte_order_mark)) {
    text.remove_prefix(byte_order_mark.size());
  }
  ModelParser parser;
  std::istringstream lines{std::string(text)};
  int64_t number = 0;
  for (std::string line; std::getline(lines, line);) {
    in_context(fmt::format("line {}", ++number), [&] { parser.parse_line(Lexer(line)); });
  }
  return std::move(parser).finish();
}

Tensor parse_tensor(std::string_view text) {
  Lexer lexer(text);
  return ModelParser().parse_literal(lexer).constant->load();
}

Tensor random_tensor(DType dtype, const Ints& extents, uint32_t seed) {
  std::mt19937 generator(seed);
  std::normal_distribution<double> normal;
  std::vector<double> numbers(product(extents));
  for (double& number : numbers) number = is_float(dtype) ? normal(generator) : static_cast<double>(generator() % 2);
  return Tensor::of(extents, numbers).converted(dtype);
}

}  // namespace circlet
