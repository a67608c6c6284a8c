// Comparisons, logical operators and selection.
#include <cmath>

#include "frontend/onnx/lowering.h"

namespace circlet::from_onnx {
namespace {

Expr lower_is_inf(Call& call) {
  const Expr x = call.input(0);
  const bool positive = call.flag("detect_positive", true), negative = call.flag("detect_negative", true);
  if (positive && negative) return equal(abs(x), INFINITY);
  if (positive || negative) return equal(x, positive ? INFINITY : -INFINITY);
  return x > INFINITY;
}

Expr lower_where(Call& call) {
  const Expr condition = call.input(0), if_true = call.input(1), if_false = call.input(2);
  return select(condition, if_true, if_false);
}

}  // namespace

Lowerings logic_lowerings() {
  static constexpr Lowering table[] = {
      {"And", as_binary<Op::LogicalAnd>},
      {"Equal", as_binary<Op::Equal>},
      {"Greater", as_binary<Op::Greater>},
      {"GreaterOrEqual", as_binary<Op::GreaterEqual>},
      {"IsInf", lower_is_inf},
      {"IsNaN", [](Call& call) { return not_equal(call.input(0), call.input(0)); }},
      {"Less", as_binary<Op::Less>},
      {"LessOrEqual", as_binary<Op::LessEqual>},
      {"Not", as_unary<Op::LogicalNot>},
      {"Or", as_binary<Op::LogicalOr>},
      {"Where", lower_where},
      {"Xor", as_binary<Op::NotEqual>},
  };
  return table;
}

}  // namespace circlet::from_onnx
