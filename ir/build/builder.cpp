#include "ir/build/builder.h"

#include <algorithm>

#include "ir/analysis/constants.h"
#include "ir/build/fold.h"
#include "support/text.h"

namespace circlet {
namespace {

constexpr char derived_mark = '#';
/// What follows the mark for a constant that no operand gave a name.
constexpr const char* made_up = "constant";

/// From a name that is derived already, only the source's part is kept.
std::string derived_name(const std::string& name, std::string_view what) {
  return stem_of(name) + derived_mark + lowercase(what);
}

/// The constant of the source model that a fold's result is mostly made of, if there is one.
const Value* name_source_of(const Node& fold) {
  const auto is_named = [](const Value* value) {
    return !value->name.empty() && !value->name.ends_with(derived_name("", made_up));
  };
  const auto weight = [&](const Value* value) {
    return value && value->constant ? std::pair(value->constant->size(), is_named(value))
                                    : std::pair(int64_t{-1}, false);
  };
  const Value* largest = has(fold.op, Trait::MovesData) ? fold.inputs[0] : std::ranges::max(fold.inputs, {}, weight);
  return weight(largest).second ? largest : nullptr;
}

}  // namespace

bool is_derived_name(std::string_view name) { return name.empty() || name.find(derived_mark) != name.npos; }

std::string stem_of(const std::string& name) { return name.substr(0, name.find(derived_mark)); }

Tensor Expr::tensor() const {
  if (const std::optional<Constant>& constant = value_->constant) return constant->load();
  fail<Unsupported>("{} must be a constant", quote(value_->name));
}

Ints Expr::ints() const { return tensor().to_ints(); }

double Expr::scalar() const {
  if (const std::optional<double> number = constant_scalar(*value_)) return *number;
  fail<Unsupported>("{} must be a constant with one element", quote(value_->name));
}

Builder::Builder(Graph& graph, Evaluator evaluator, std::span<const Graph> model)
    : graph_(graph),
      evaluator_(evaluator),
      growth_budget_(graph, model),
      discontinuities_(!model.empty() && &graph != model.data()) {}

void Builder::set_scope(const std::string& name, Origins origins) {
  stem_ = name;
  origins_ = std::move(origins);
}

std::vector<Expr> Builder::add_many(Op op, const std::vector<Expr>& inputs, const Attributes& attributes) {
  Node node{.op = op, .attributes = attributes};
  node.inputs.resize(inputs.size());
  std::ranges::transform(inputs, node.inputs.begin(), &Expr::value);
  const std::vector<Type> types = infer_types(node.view());
  const auto folded =
      evaluator_ ? fold(node.view(), types, evaluator_, graph_.fold_budget, &growth_budget_) : std::nullopt;
  if (!folded) return add_declared(std::move(node), types);
  std::vector<Expr> results;
  results.reserve(types.size());
  for (size_t i = 0; i < types.size(); ++i) results.push_back(constant((*folded)[i], types[i].quantization));
  // A weight that is only moved keeps its name, and one that is scaled or shifted is still known by it.
  if (const Value* source = name_source_of(node)) {
    const bool is_whole = has(op, Trait::MovesData) && results.size() == 1;
    for (const Expr& result : results) {
      graph_.rename(result.value(), is_whole ? source->name : derived_name(source->name, to_string(op)));
    }
  }
  return results;
}

Expr Builder::add(Op op, const std::vector<Expr>& inputs, const Attributes& attributes) {
  return add_many(op, inputs, attributes).at(0);
}

std::vector<Expr> Builder::add_like(const Node& node, const std::vector<Expr>& inputs, const Attributes& attributes) {
  if (!node.output()->type.quantization || is_unfused(node)) return add_many(node.op, inputs, attributes);
  Node added{.op = node.op, .attributes = attributes};
  std::ranges::transform(inputs, std::back_inserter(added.inputs), &Expr::value);
  std::vector<Type> types = info(node.op).infer ? infer_types(added.view()) : std::vector{inputs[0].type()};
  for (size_t i = 0; i < types.size(); ++i) types[i] = node.outputs[i]->type.with(types[i].shape);
  return add_declared(std::move(added), types);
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

Expr Builder::constant(Constant constant, std::shared_ptr<const Quantization> quantization, const std::string& name) {
  Type type{constant.dtype(), constant.extents(), std::move(quantization)};
  return (*this)(graph_.add_value({.name = name.empty() ? derived_name(stem_, made_up) : name,
                                   .type = std::move(type),
                                   .constant = std::move(constant)}));
}

Expr Builder::scalar(double value, DType dtype) { return filled({}, value, dtype); }

Expr Builder::filled(const Ints& extents, double value, DType dtype) {
  return constant(Tensor::filled(dtype, extents, value));
}

Expr Builder::ints(const Ints& values, DType dtype) {
  const auto narrowed = [&] {
    const Tensor narrow = Tensor::of({std::ssize(values)}, values).converted(dtype);
    require<Unsupported>(narrow.to_ints() == values, "the values {} do not fit {}", values, dtype);
    return narrow;
  };
  if (std::ssize(values) > rank_limit) return constant(narrowed());
  std::pair key(dtype, values);
  const auto known = short_lists_.find(key);
  return constant(
      (known != short_lists_.end() ? known : short_lists_.emplace(std::move(key), narrowed()).first)->second);
}

}  // namespace circlet
