#include "ir/builder.h"

#include <algorithm>
#include <cctype>

#include "ir/contents.h"
#include "ir/fold.h"

namespace circlet {
namespace {

constexpr char derived_mark = '#';

std::string derived_name(const std::string& stem, std::string what) {
  std::ranges::transform(what, what.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return stem + derived_mark + what;
}

}  // namespace

bool is_derived_name(std::string_view name) { return name.empty() || name.find(derived_mark) != name.npos; }

Tensor Expr::tensor() const {
  if (const std::optional<Constant>& constant = value_->constant) return constant->load();
  fail<Unsupported>("{} must be a constant", quote(value_->name));
}

Ints Expr::ints() const { return tensor().to_ints(); }

double Expr::scalar() const {
  if (const std::optional<double> number = constant_scalar(*value_)) return *number;
  fail<Unsupported>("{} must be a constant with one element", quote(value_->name));
}

void Builder::set_scope(const std::string& name, Origins origins) {
  stem_ = name.substr(0, name.find(derived_mark));
  origins_ = std::move(origins);
}

std::vector<Expr> Builder::add_many(Op op, const std::vector<Expr>& inputs, const Attributes& attributes) {
  Node node{.op = op, .attributes = attributes};
  for (const Expr& input : inputs) node.inputs.push_back(input.value());
  const std::vector<Type> types = infer_types(node.application());
  const auto folded = evaluator_ ? fold(node.application(), types, evaluator_, graph_.fold_account) : std::nullopt;
  if (!folded) return add_declared(std::move(node), types);
  std::vector<Expr> results;
  results.reserve(types.size());
  for (size_t i = 0; i < types.size(); ++i) results.push_back(constant((*folded)[i], types[i].quantization));
  // A transposed weight is still known by the name of its source.
  if (has(op, Trait::MovesData) && !is_derived_name(node.inputs[0]->name) && results.size() == 1) {
    graph_.rename(results[0].value(), node.inputs[0]->name);
  }
  return results;
}

Expr Builder::add(Op op, const std::vector<Expr>& inputs, const Attributes& attributes) {
  return add_many(op, inputs, attributes).at(0);
}

std::vector<Expr> Builder::add_declared(Node node, const std::vector<Type>& types) {
  node.origins = origins_;
  std::vector<Value> outputs;
  outputs.reserve(types.size());
  for (const Type& type : types) outputs.push_back({.name = derived_name(stem_, op_name(node)), .type = type});
  std::vector<Expr> results;
  for (const Value* output : graph_.add_node(std::move(node), std::move(outputs))->outputs) {
    results.emplace_back(*this, output);
  }
  return results;
}

Expr Builder::constant(Constant constant, std::shared_ptr<const Quantization> quantization) {
  Type type{constant.dtype(), constant.extents(), std::move(quantization)};
  return (*this)(graph_.add_value(
      {.name = derived_name(stem_, "constant"), .type = std::move(type), .constant = std::move(constant)}));
}

Expr Builder::scalar(double value, DType dtype) { return filled({}, value, dtype); }

Expr Builder::filled(const Ints& extents, double value, DType dtype) {
  return constant(Tensor::filled(dtype, extents, value));
}

Expr Builder::ints(const Ints& values, DType dtype) {
  const Tensor narrow = Tensor::of({std::ssize(values)}, values).converted(dtype);
  require<Unsupported>(narrow.to_ints() == values, "the values {} do not fit {}", values, dtype);
  return constant(narrow);
}

}  // namespace circlet
