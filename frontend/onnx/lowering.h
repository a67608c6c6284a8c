#pragma once

// A lowering builds what one ONNX operator computes. To add one, write it in the file of its family under ops/
// and give it a row in the table at the end of that file.

#include <string_view>
#include <variant>
#include <vector>

#include "frontend/import_options.h"
#include "frontend/onnx/call.h"
#include "frontend/onnx/schedule.h"

namespace circlet::from_onnx {

struct Lowering {
  /// As SourceNode::op.
  std::string_view op;
  /// Returns the one output, or all of them in order.
  std::variant<Expr (*)(Call&), std::vector<Expr> (*)(Call&)> function;
  /// What it refuses, in a sentence or two for docs/operators.md.
  std::string_view limits = {};

  std::vector<Expr> operator()(Call& call) const;
};

using Lowerings = std::vector<Lowering>;

/// The families, one a file. lowering.cpp lists them once more.
Lowerings activation_lowerings();
Lowerings arithmetic_lowerings();
Lowerings attention_lowerings();
Lowerings constant_lowerings();
Lowerings control_flow_lowerings();
Lowerings convolution_lowerings();
Lowerings detection_lowerings();
Lowerings fused_lowerings();
Lowerings indexing_lowerings();
Lowerings logic_lowerings();
Lowerings loss_lowerings();
Lowerings matrix_lowerings();
Lowerings normalization_lowerings();
Lowerings pool_lowerings();
Lowerings quantized_lowerings();
Lowerings random_lowerings();
Lowerings recurrent_lowerings();
Lowerings reduction_lowerings();
Lowerings region_lowerings();
Lowerings reshaping_lowerings();
Lowerings resizing_lowerings();
Lowerings scatter_lowerings();
Lowerings search_lowerings();
Lowerings sequence_lowerings();
Lowerings signal_lowerings();
Lowerings slicing_lowerings();
Lowerings transcendental_lowerings();
Lowerings transformer_lowerings();

/// The rows of all families, by their `op`.
const std::map<std::string_view, Lowering>& all_lowerings();
/// Null if there is none.
const Lowering* find_lowering(std::string_view op);
/// Throws one Unsupported that lists every operator that the outputs need and that is neither lowered nor preserved.
void require_lowerings(const SourceModel& model, const Schedule& main, const ImportOptions& options);

/// The lowerings of the operators that are one operator of the IR.
template <Op op>
Expr as_unary(Call& call) {
  return apply(op, call.input(0));
}

template <Op op>
Expr as_binary(Call& call) {
  const Expr a = call.input(0), b = call.input(1);
  return apply(op, a, b);
}

}  // namespace circlet::from_onnx
