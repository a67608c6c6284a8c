#pragma once

#include <functional>
#include <memory_resource>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "frontend/import_options.h"
#include "frontend/onnx/builders/quant_params.h"
#include "frontend/onnx/floats.h"
#include "frontend/onnx/schedule.h"
#include "ir/build/builder.h"

namespace circlet::from_onnx {

/// What all the scopes of one import share.
struct Import {
  const SourceModel& source;
  const ImportOptions& options;
  Graph& graph;
  Builder& builder;
  Floats floats{source};
  QuantizationTracker quantization = {};
  /// The items of each sequence, by the value that stands for it: see builders/sequences.h.
  std::unordered_map<const Value*, std::vector<Expr>> sequences = {};
  /// The outputs that --max_detections adds.
  std::vector<Output> detection_counts = {};
  int64_t inlined_nodes = 0, random_nodes = 0;
  /// What IF and WHILE call. They follow the main graph in the model.
  std::vector<Graph> subgraphs = {};
};

/// Lowers one ONNX graph (the main one, a subgraph or a function's body), and knows what its names stand for.
class Scope {
 public:
  Scope(Import& import, const SourceGraph& graph);

  /// Returns the outputs. `arguments` go to the inputs in order; an empty one leaves an input to its initializer.
  std::vector<Expr> lower(const std::vector<Expr>& arguments);

  Import& import() const { return import_; }
  const SourceGraph& graph() const { return graph_; }
  const Schedule& schedule() const { return schedule_; }
  Builder& builder() const { return import_.builder; }
  /// An empty Expr for an optional operand that is left out. Throws if the name is not defined.
  Expr tensor(const std::string& name);
  bool needs(const std::string& name) const { return !name.empty() && schedule_.needed.contains(name); }
  /// Follows a reference to the caller's attribute. Null if the caller has none.
  const SourceAttribute* resolve(const SourceAttribute& attribute) const;
  /// Lowers a subgraph of `node`, which sees the tensors of this scope.
  std::vector<Expr> inline_graph(const SourceNode& node, const SourceGraph& graph, const std::vector<Expr>& arguments);
  /// What is built from now on has `node` as its origin.
  void attribute_to(const SourceNode& node);

 private:
  void lower_node(const SourceNode& node);
  std::vector<Expr> apply_lowering(const SourceNode& node);
  std::vector<Expr> inline_function(const SourceNode& node, const SourceFunction& function);
  std::vector<Expr> lower_inner(Scope& inner, const std::vector<Expr>& arguments);

  Import& import_;
  const SourceGraph& graph_;
  Schedule schedule_;
  /// On the heap, the entries would leave a hole beside each node of the graph.
  std::pmr::monotonic_buffer_resource arena_;
  /// An initializer becomes a constant when it is first read.
  std::pmr::unordered_map<std::string_view, std::variant<Expr, const SourceTensor*>> tensors_{&arena_};
  const Scope* caller_ = nullptr;
  Scope* outer_ = nullptr;
  int depth_ = 0;
  /// Inside a function: what tells the names of this call from those of others, and the attributes of the call.
  std::string prefix_;
  std::map<std::string_view, const SourceAttribute*> call_attributes_;
};

/// Whether the options name the operator of `node`, with its domain or without.
bool is_preserved(const SourceNode& node, const ImportOptions& options);

/// Adds `node` as one CUSTOM operator. `lower` builds what it stands for, of which only the types are taken.
std::vector<Expr> preserve_op(const SourceNode& node, Scope& scope, const std::function<std::vector<Expr>()>& lower);

}  // namespace circlet::from_onnx
