#pragma once

#include <optional>

#include "frontend/circle/file.h"

namespace circlet::circle_reader {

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

}  // namespace circlet::circle_reader
