#pragma once

#include <set>
#include <string_view>
#include <vector>

#include "frontend/onnx/proto/source.h"
#include "ir/build/op_builders.h"

namespace circlet::from_onnx {

class Scope;
struct Import;

/// One ONNX node as its lowering sees it.
///
/// It notes what the lowering looks at, and the node is refused for any input or attribute left over. So a
/// lowering reads all that it understands before it returns, and names in `ignore` what cannot change the result.
class Call {
 public:
  Call(const SourceNode& node, Scope& scope);

  Builder& builder() const;
  Import& import() const;
  const std::string& name() const { return node_.name; }
  const std::string& output_name() const { return node_.outputs.at(0); }
  bool is_in_main_graph() const;
  int64_t opset() const { return node_.opset; }

  Expr input(size_t index);
  /// An empty Expr if it is left out.
  Expr optional_input(size_t index);
  /// All of them, and at least one.
  std::vector<Expr> inputs();
  /// Those from `first` on, of which there may be none.
  std::vector<Expr> inputs(size_t first);

  int64_t output_count() const { return std::ssize(node_.outputs); }
  /// Whether anything reads that output. A lowering need not return the others.
  bool wants_output(size_t index) const;

  /// An attribute, where T is one of the types of SourceAttribute.
  template <class T>
  std::optional<T> find(std::string_view name) {
    const SourceAttribute* attribute = take(name);
    if (!attribute) return std::nullopt;
    require(std::holds_alternative<T>(*attribute), "attribute {} has the wrong type", name);
    return std::get<T>(*attribute);
  }
  /// An attribute that is required.
  template <class T>
  T get(std::string_view name) {
    if (std::optional<T> value = find<T>(name)) return std::move(*value);
    fail("attribute {} is missing", name);
  }
  int64_t integer(std::string_view name, int64_t fallback) { return find<int64_t>(name).value_or(fallback); }
  float number(std::string_view name, float fallback) { return find<float>(name).value_or(fallback); }
  Ints ints(std::string_view name, const Ints& fallback) { return find<Ints>(name).value_or(fallback); }
  bool flag(std::string_view name, bool fallback = false) { return integer(name, fallback) != 0; }
  /// A string attribute, refused unless it is one of `supported`. The first of those is the default.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> supported);
  void ignore(std::initializer_list<std::string_view> names);

  /// What is the attribute `name` before opset `since`, and input `index` from then on. Empty if it is left out.
  Expr attribute_or_input(std::string_view name, int64_t since, size_t index);
  /// A numeric attribute of any kind as a constant, or an empty Expr.
  Expr attribute_constant(std::string_view name);

  /// Lowers a subgraph in the place of this node, and returns its outputs.
  std::vector<Expr> inline_graph(const SourceGraph& graph, const std::vector<Expr>& arguments = {});
  /// Lowers the operator `op` with the attributes of this node, on other inputs.
  Expr lower_as(std::string_view op, const std::vector<Expr>& inputs);

  /// Throws Unsupported for an input or an attribute that was not looked at.
  void require_all_read() const;

 private:
  const SourceAttribute* take(std::string_view name);

  const SourceNode& node_;
  Scope& scope_;
  std::vector<Expr> inputs_;
  std::set<size_t> unread_inputs_;
  std::set<std::string_view> unread_attributes_;
};

}  // namespace circlet::from_onnx
