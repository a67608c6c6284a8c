#include "frontend/onnx/scope.h"

#include "frontend/onnx/lowering.h"

namespace circlet::from_onnx {

Scope::Scope(Import& import, const SourceGraph& graph)
    : import_(import), graph_(graph), schedule_(from_onnx::schedule(graph)) {
  tensors_.reserve(schedule_.needed.size());
  for (const SourceTensor& initializer : graph.initializers) tensors_.emplace(initializer.name, &initializer);
}

std::vector<Expr> Scope::lower(const std::vector<Expr>& arguments) {
  require(arguments.size() <= graph_.inputs.size(), "it takes {} inputs, not {}", graph_.inputs.size(),
          arguments.size());
  for (size_t i = 0; i < graph_.inputs.size(); ++i) {
    const Expr argument = i < arguments.size() ? arguments[i] : Expr();
    if (argument || !tensors_.contains(graph_.inputs[i].name)) tensors_[graph_.inputs[i].name] = argument;
  }
  for (const SourceNode* node : schedule_.nodes)
    in_context([&] { return describe(*node); }, [&] { lower_node(*node); });
  std::vector<Expr> outputs;
  for (const Port& output : graph_.outputs) {
    require(static_cast<bool>(outputs.emplace_back(tensor(output.name))), "output {} has no value", quote(output.name));
  }
  return outputs;
}

Expr Scope::tensor(const std::string& name) {
  if (name.empty()) return {};
  const auto entry = tensors_.find(name);
  if (entry == tensors_.end()) {
    if (!outer_) fail("tensor {} is not defined", quote(name));
    return outer_->tensor(name);
  }
  if (const auto* initializer = std::get_if<const SourceTensor*>(&entry->second)) {
    const Constant constant = in_context([&] { return "initializer " + quote(name); }, (*initializer)->read);
    const Expr value = import_.floats.computed(builder()(import_.graph.add_constant(name, constant)));
    import_.graph.rename(value.value(), prefix_ + name);
    entry->second = value;
  }
  return std::get<Expr>(entry->second);
}

const SourceAttribute* Scope::resolve(const SourceAttribute& attribute) const {
  const auto* reference = std::get_if<AttributeReference>(&attribute);
  if (!reference) return &attribute;
  const auto entry = call_attributes_.find(reference->name);
  return entry == call_attributes_.end() ? nullptr : entry->second;
}

void Scope::lower_node(const SourceNode& node) {
  // Initializers are read first, so that whatever is newer than this was made for the node.
  for (const std::string& input : node.inputs) tensor(input);
  const size_t first_new = import_.graph.value_count();
  const auto function = import_.source.functions.find(node.op);
  const auto lower = [&] {
    return function == import_.source.functions.end() ? apply_lowering(node) : inline_function(node, function->second);
  };
  const std::vector<Expr> results = is_preserved(node, import_.options) ? preserve_op(node, *this, lower) : lower();
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const std::string& name = node.outputs[i];
    if (!needs(name)) continue;
    require<Unsupported>(i < results.size() && results[i], "output {} is not supported", i);
    if (results[i].value()->id >= first_new) import_.graph.rename(results[i].value(), prefix_ + name);
    tensors_[name] = results[i];
  }
}

std::vector<Expr> Scope::apply_lowering(const SourceNode& node) {
  const Lowering* lowering = find_lowering(node.op);
  require<Unsupported>(lowering != nullptr, "this operator is not supported");
  require(node.opset > 0, "the model names no opset for its domain");
  attribute_to(node);
  Call call(node, *this);
  std::vector<Expr> results = (*lowering)(call);
  call.require_all_read();
  for (Expr& result : results) result = import_.floats.computed(result);
  return results;
}

std::vector<Expr> Scope::inline_function(const SourceNode& node, const SourceFunction& function) {
  for (const Scope* scope = this; scope; scope = scope->caller_) {
    require(&scope->graph_ != &function.body, "the function calls itself");
  }
  Scope inner(import_, function.body);
  inner.prefix_ = prefix_ + node.name + "/";
  for (const auto& [name, value] : function.defaults) inner.call_attributes_[name] = &value;
  for (const auto& [name, value] : node.attributes) {
    if (const SourceAttribute* given = resolve(value)) inner.call_attributes_[name] = given;
  }
  std::vector<Expr> arguments;
  for (const std::string& input : node.inputs) arguments.push_back(tensor(input));
  return lower_inner(inner, arguments);
}

std::vector<Expr> Scope::inline_graph(const SourceNode& node, const SourceGraph& graph,
                                      const std::vector<Expr>& arguments) {
  Scope inner(import_, graph);
  inner.outer_ = this;
  inner.prefix_ = prefix_;
  inner.call_attributes_ = call_attributes_;
  std::vector<Expr> outputs = lower_inner(inner, arguments);
  attribute_to(node);
  return outputs;
}

std::vector<Expr> Scope::lower_inner(Scope& inner, const std::vector<Expr>& arguments) {
  inner.caller_ = this;
  inner.depth_ = depth_ + 1;
  import_.inlined_nodes += std::ssize(inner.graph_.nodes);
  require(inner.depth_ <= max_scope_depth, "functions and subgraphs are nested more than {} deep", max_scope_depth);
  require<Unsupported>(import_.inlined_nodes <= max_inlined_nodes, "inlining makes more than {} nodes",
                       max_inlined_nodes);
  return inner.lower(arguments);
}

void Scope::attribute_to(const SourceNode& node) { builder().set_scope(prefix_ + node.name, {prefix_ + node.name}); }

}  // namespace circlet::from_onnx
