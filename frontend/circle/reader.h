#pragma once

#include <optional>
#include <vector>

#include "frontend/circle/file.h"
#include "frontend/import_options.h"
#include "ir/model.h"

namespace circlet::circle_reader {

// The parts of the reader of Circle and TFLite files, from the smallest to the largest.

/// Describes a tensor as a value. As in ONE, one that `is_fed` (an input or a result) is never a constant.
Value read_tensor(CircleFile& file, const circle::SubGraph& graph, const circle::Tensor& tensor, bool is_fed);

/// The details of a tensor that is quantized in blocks, if its type can hold them. Otherwise null.
const circle::BlockwiseQuantization* modeled_blocks(CircleFile& file, const circle::SubGraph& graph,
                                                    const circle::Tensor& tensor);

/// The fields of a builtin's options table that differ from the schema's defaults.
Attributes read_builtin_options(CircleFile& file, Op op, const circle::Operator& source);

/// The attributes of an operator with the trait Custom. Nothing if `bytes` are not the map that we write for it:
/// then it is another tool's operator of the same name.
std::optional<Attributes> read_custom_options(Op op, std::span<const std::byte> bytes);

/// The options of an opaque operator that the rules in passes/one_compat read. `bytes` are its custom options.
Attributes read_opaque_options(CircleFile& file, const circle::Operator& source, std::span<const std::byte> bytes);

/// One operator of a file, and the two kinds of node that it can become.
class OperatorReader {
 public:
  OperatorReader(CircleFile& file, const circle::Operator& source);

  /// Its name in Circle, or its custom code.
  const std::string& name() const { return name_; }
  /// The IR node, or nothing if the IR cannot model it. Shape inference then fills in the dynamic dimensions of
  /// `results`. Throws if the operator is invalid.
  std::optional<Node> modelled(Graph& graph, std::vector<const Value*> inputs, std::vector<Value>& results);
  Node opaque(std::vector<const Value*> operands);

 private:
  std::optional<Node> row_node(std::vector<const Value*> inputs);
  std::span<const std::byte> custom_bytes() const;
  std::shared_ptr<const Passthrough> passthrough(bool with_options);

  CircleFile& file_;
  const circle::Operator& source_;
  const circle::OperatorCode& code_;
  circle::BuiltinOperator builtin_;
  std::string name_;
};

/// Without `origins` (one entry per operator), a node's origin is the name of its first result.
Graph read_subgraph(CircleFile& file, const circle::SubGraph& source, std::optional<std::vector<Origins>> origins,
                    std::string_view dim_names = {});

/// Cuts the main graph and specializes its shapes, as the options ask. New dimensions are propagated and folded.
void select_part(Model& model, const ImportOptions& options);

}  // namespace circlet::circle_reader
