#include "frontend/onnx/call.h"

#include "frontend/onnx/lowering.h"
#include "frontend/onnx/scope.h"

namespace circlet::from_onnx {

Call::Call(const SourceNode& node, Scope& scope) : node_(node), scope_(scope) {
  for (const std::string& name : node.inputs) {
    if (inputs_.emplace_back(scope.tensor(name))) unread_inputs_.insert(inputs_.size() - 1);
  }
  for (const auto& [name, value] : node.attributes) {
    if (scope.resolve(value)) unread_attributes_.insert(name);
  }
}

Builder& Call::builder() const { return scope_.builder(); }

Import& Call::import() const { return scope_.import(); }

bool Call::is_in_main_graph() const { return &scope_.graph() == &import().source.graph; }

Expr Call::input(size_t index) {
  const Expr value = optional_input(index);
  require(static_cast<bool>(value), "input {} is missing", index);
  return value;
}

Expr Call::optional_input(size_t index) {
  unread_inputs_.erase(index);
  return index < inputs_.size() ? inputs_[index] : Expr();
}

std::vector<Expr> Call::inputs() { return concatenated({input(0)}, inputs(1)); }

std::vector<Expr> Call::inputs(size_t first) {
  std::vector<Expr> all;
  for (size_t i = first; i < inputs_.size(); ++i) all.push_back(input(i));
  return all;
}

bool Call::wants_output(size_t index) const {
  return index < node_.outputs.size() && (scope_.needs(node_.outputs[index]) || is_preserved(node_, import().options));
}

std::string_view Call::choice(std::string_view name, std::initializer_list<std::string_view> supported) {
  const std::string value = find<std::string>(name).value_or(std::string(*supported.begin()));
  const auto* match = std::ranges::find(supported, value);
  require<Unsupported>(match != supported.end(), "{} {} is not supported", name, quote(value));
  return *match;
}

void Call::ignore(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) take(name);
}

Expr Call::attribute_or_input(std::string_view name, int64_t since, size_t index) {
  return opset() < since ? attribute_constant(name) : optional_input(index);
}

Expr Call::attribute_constant(std::string_view name) {
  const SourceAttribute* attribute = take(name);
  if (!attribute) return {};
  if (const auto* one = std::get_if<int64_t>(attribute)) return builder().constant(Tensor::of({}, Ints{*one}));
  if (const auto* one = std::get_if<float>(attribute)) return builder().scalar(*one);
  if (const auto* list = std::get_if<Ints>(attribute)) return builder().ints(*list, DType::I64);
  if (const auto* list = std::get_if<std::vector<float>>(attribute)) {
    return builder().constant(Tensor::of({std::ssize(*list)}, *list));
  }
  return import().floats.computed(builder().constant(get<SourceTensor>(name).read()));
}

std::vector<Expr> Call::inline_graph(const SourceGraph& graph, const std::vector<Expr>& arguments) {
  return scope_.inline_graph(node_, graph, arguments);
}

Expr Call::lower_as(std::string_view op, const std::vector<Expr>& inputs) {
  Call other = *this;
  other.inputs_ = inputs;
  const Expr result = (*find_lowering(op))(other)[0];
  unread_attributes_ = other.unread_attributes_;
  return result;
}

void Call::require_all_read() const {
  if (!unread_attributes_.empty()) {
    fail<Unsupported>("attribute {} is not supported in opset {}", quote(*unread_attributes_.begin()), opset());
  }
  if (!unread_inputs_.empty()) {
    fail<Unsupported>("input {} is not supported in opset {}", *unread_inputs_.begin(), opset());
  }
}

const SourceAttribute* Call::take(std::string_view name) {
  unread_attributes_.erase(name);
  const auto entry = node_.attributes.find(name);
  return entry == node_.attributes.end() ? nullptr : scope_.resolve(entry->second);
}

}  // namespace circlet::from_onnx
