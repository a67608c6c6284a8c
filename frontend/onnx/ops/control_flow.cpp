// The operators that hold subgraphs.
#include "frontend/onnx/lowering.h"

namespace circlet::from_onnx {
namespace {

std::vector<Expr> lower_if(Call& call) {
  const auto if_true = call.get<Subgraph>("then_branch"), if_false = call.get<Subgraph>("else_branch");
  const Expr condition = call.input(0);
  require<Unsupported>(condition.is_constant(), "a condition that is known only at run time is not supported");
  return call.inline_graph(condition.scalar() != 0 ? *if_true : *if_false);
}

}  // namespace

Lowerings control_flow_lowerings() {
  static constexpr Lowering table[] = {
      {"If", lower_if},
  };
  return table;
}

}  // namespace circlet::from_onnx
