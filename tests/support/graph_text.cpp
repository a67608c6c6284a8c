#include "tests/support/graph_text.h"

#include <cctype>
#include <cstring>
#include <map>
#include <random>
#include <sstream>

#include "ir/verify.h"

namespace circlet {
namespace {

class Tokens {
 public:
  explicit Tokens(std::string_view line) {
    const auto is_word = [](unsigned char c) { return std::isalnum(c) || std::strchr("_.+-", c); };
    line = line.substr(0, line.find("//"));
    for (size_t start = 0, end = 0; start < line.size(); start = end) {
      end = start + 1;
      while (is_word(line[start]) && end < line.size() && is_word(line[end])) ++end;
      if (line[start] != ' ') tokens_.emplace_back(line.substr(start, end - start));
    }
  }

  std::string peek(size_t ahead = 0) const { return at_ + ahead < tokens_.size() ? tokens_[at_ + ahead] : ""; }
  std::string take() {
    require(at_ < tokens_.size(), "the line ends early");
    return tokens_[at_++];
  }
  bool skip(std::string_view token) { return peek() == token && ++at_; }
  void expect(std::string_view token) { require(skip(token), "expected {} before {}", token, quote(peek())); }

  std::vector<std::string> list(std::string_view open, std::string_view close) {
    std::vector<std::string> items;
    for (expect(open); !skip(close); skip(",")) items.push_back(take());
    return items;
  }

 private:
  std::vector<std::string> tokens_;
  size_t at_ = 0;
};

bool is_integer_text(const std::string& word) { return word.find_first_not_of("-0123456789") == word.npos; }

Ints to_ints(const std::vector<std::string>& words) {
  Ints values;
  for (const std::string& word : words) values.push_back(std::stoll(word));
  return values;
}

Type parse_type(Tokens& tokens) {
  const std::optional<DType> dtype = dtype_named(tokens.take());
  if (!dtype) fail("unknown type");
  Type type{*dtype};
  for (const std::string& size : tokens.list("[", "]")) {
    type.shape.push_back(is_integer_text(size) ? Dim(std::stoll(size)) : Dim::symbol(size));
  }
  if (tokens.peek() == "<") {
    const std::vector<std::string> pair = tokens.list("<", ">");
    type.quantization = std::make_shared<Quantization>(Quantization{{std::stof(pair[0])}, {std::stoll(pair[1])}});
  }
  return type;
}

Value parse_literal(Tokens& tokens, uint32_t seed) {
  Type type{DType::I32};
  std::vector<std::string> words;
  if (dtype_named(tokens.peek())) {
    type = parse_type(tokens);
    words = tokens.list("{", "}");
  } else if (tokens.peek() == "[") {
    words = tokens.list("[", "]");
    type.shape = Ints{std::ssize(words)};
  } else {
    words = {tokens.take()};
    require(words[0].find_first_of("-0123456789") == 0 || words[0] == "inf", "{} is not defined", words[0]);
    if (!is_integer_text(words[0])) type.dtype = DType::F32;
  }
  const Ints extents = type.shape.extents();
  if (words == std::vector<std::string>{"..."})
    return {.type = type, .constant = random_tensor(type.dtype, extents, seed)};
  if (!is_float(type.dtype))
    return {.type = type, .constant = Tensor::of(extents, to_ints(words)).converted(type.dtype)};
  std::vector<double> numbers;
  for (const std::string& word : words) numbers.push_back(std::stod(word));
  return {.type = type, .constant = Tensor::of(extents, numbers).converted(type.dtype)};
}

Attribute parse_attribute(Tokens& tokens) {
  std::string name = tokens.take();
  tokens.expect("=");
  if (tokens.peek() == "[") return {name, to_ints(tokens.list("[", "]"))};
  const std::string word = tokens.take();
  if (is_integer_text(word)) return {name, int64_t{std::stoll(word)}};
  return {name, std::stof(word)};
}

class GraphParser {
 public:
  explicit GraphParser(Graph& graph) : graph_(graph) {}

  void parse_line(Tokens& tokens) {
    if (tokens.skip("input")) {
      const std::string name = tokens.take();
      tokens.expect(":");
      values_[name] = graph_.add_input(name, parse_type(tokens));
    } else if (tokens.skip("output")) {
      const Value* value = parse_operand(tokens);
      graph_.add_output(value->name, value);
    } else {
      std::vector<std::string> names;
      for (; !tokens.skip("="); tokens.skip(",")) names.push_back(tokens.take());
      if (tokens.peek(1) == "(") return parse_node(tokens, names);
      graph_.rename(values_[names[0]] = parse_operand(tokens), names[0]);
    }
  }

 private:
  const Value* parse_operand(Tokens& tokens) {
    if (tokens.skip("_")) return nullptr;
    if (values_.contains(tokens.peek())) return values_[tokens.take()];
    return graph_.add_value(parse_literal(tokens, graph_.value_count()));
  }

  void parse_node(Tokens& tokens, const std::vector<std::string>& names) {
    const std::optional<Op> op = op_named(tokens.take());
    if (!op) fail("unknown operator");
    Node node{.op = *op, .origins = {names[0]}};
    for (tokens.expect("("); !tokens.skip(")"); tokens.skip(",")) {
      if (tokens.peek(1) == "=") {
        node.attributes.set(parse_attribute(tokens));
      } else {
        node.inputs.push_back(parse_operand(tokens));
      }
    }
    std::vector<Type> types;
    while (tokens.skip(":") || tokens.skip(",")) types.push_back(parse_type(tokens));
    if (types.empty()) types = infer_types(node.application());
    std::vector<Value> outputs;
    for (size_t i = 0; i < types.size(); ++i) outputs.push_back({.name = names.at(i), .type = types[i]});
    for (const Value* output : graph_.add_node(node, outputs)->outputs) values_[output->name] = output;
  }

  Graph& graph_;
  std::map<std::string, const Value*> values_;
};

}  // namespace

Model parse_model(std::string_view text) {
  Model model;
  auto parser = std::make_unique<GraphParser>(model.graphs.emplace_back());
  std::istringstream lines{std::string(text)};
  for (std::string line; std::getline(lines, line);) {
    Tokens tokens(line);
    if (tokens.skip("graph")) parser = std::make_unique<GraphParser>(model.graphs.emplace_back());
    if (!tokens.peek().empty()) in_context(line, [&] { parser->parse_line(tokens); });
  }
  verify(model);
  return model;
}

Tensor parse_tensor(std::string_view text) {
  Tokens tokens(text);
  const Value literal = parse_literal(tokens, 0);
  return literal.constant ? literal.constant->load() : Tensor();
}

Tensor random_tensor(DType dtype, const Ints& extents, uint32_t seed) {
  std::mt19937 generator(seed);
  std::normal_distribution<double> normal;
  std::vector<double> numbers(product(extents));
  for (double& number : numbers) number = is_float(dtype) ? normal(generator) : static_cast<double>(generator() % 2);
  return Tensor::of(extents, numbers).converted(dtype);
}

}  // namespace circlet
