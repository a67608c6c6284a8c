// Some rows undo others, so each lists what it builds, and only those on a shortest route to the target's own operators
// are used.

#include "passes/legalize/decompose/table.h"

#include <algorithm>
#include <set>

#include "passes/legalize/decompose/formulas.h"

namespace circlet {
namespace formulas {
namespace {

std::function<Rewrite(const Match&)> of(Expr (*formula)(Expr)) {
  return [formula](const Match& m) -> Rewrite { return formula(m.input(0)); };
}

std::function<Rewrite(const Match&)> of(Expr (*formula)(Expr, Expr)) {
  return [formula](const Match& m) -> Rewrite { return formula(m.input(0), m.input(1)); };
}

/// Of two routes of one length, the first is the more accurate.
const std::vector<Decomposition>& decomposition_table() {
  using enum Op;
  using enum Decomposition::Types;
  using enum Decomposition::Note;
  // clang-format off
  static const std::vector<Decomposition> table{
    {"abs_by_maximum",        Abs,        Floats | Quantized, {Maximum, Neg},                 of([](Expr x) { return maximum(-x, x); })},
    {"any_by_max",            ReduceAny,  Plain,              {ReduceMax, Greater},           any_by_max, OneWay},
    {"arg_min_by_max",        ArgMin,     Plain,              {ArgMax, Neg},                  min_by_max, OneWay},
    {"batch_matmul_by_fully_connected", BatchMatMul, Floats,  {FullyConnected},               batch_matmul_by_fully_connected},
    {"ceil_by_floor",         Ceil,       Plain,              {Floor, Neg},                   of([](Expr x) { return -floor(-x); }), OneWay},
    {"cumsum_by_doubling",    Cumsum,     Plain,              {Add},                          cumsum_by_doubling, OneWay},
    {"cumsum_by_mask",        Cumsum,     Plain,              {Sum, SelectV2},                cumsum_by_mask, OneWay},
    {"div_by_constant",       Div,        Quantized,          {Mul},                          div_by_constant},
    {"div_by_rsqrt",          Div,        Quantized,          {Rsqrt, Mul},                   of([](Expr a, Expr b) { const Expr root = rsqrt(b); return a * root * root; }), OfPositive},
    {"elu_by_exp",            Elu,        Quantized,          {Exp, Relu, Minimum, Add, Sub}, of([](Expr x) { return relu(x) + (exp(minimum(x, 0)) - 1); })},
    {"erf_by_tanh",           Erf,        Plain,              {Tanh, Square, Mul, Add},       of([](Expr x) { return tanh(atanh_of_erf(x)); }), OneWay},
    {"fully_connected_by_pointwise_conv", FullyConnected, Floats, {Conv2D},                   fully_connected_by_pointwise_conv},
    {"gelu_by_cubic",         Gelu,       Quantized,          {Logistic, Mul, Add},           gelu_by_cubic},
    {"gelu_by_logistic",      Gelu,       Floats,             {Logistic, Mul, Add, Maximum, Minimum}, gelu_by_logistic},
    {"gelu_by_tanh",          Gelu,       Floats,             {Tanh, Mul, Add, Maximum, Minimum}, gelu_by_tanh},
    {"hard_swish_by_relu6",   HardSwish,  Plain | Quantized,  {Add, Mul},                     hard_swish_by_relu6, OneWay},
    {"leaky_relu_by_relu",    LeakyRelu,  Floats | Quantized, {Relu, Minimum, Mul, Add},      leaky_relu_by_relu},
    {"log_by_roots",          Log,        Quantized,          {Sqrt, Div, Add, Sub, Mul},     log_by_roots, OfPositive},
    {"log_softmax_by_sum",    LogSoftmax, Plain,              {ReduceMax, Sub, Exp, Sum, Log}, log_softmax_by_sum, OneWay},
    {"logistic_by_exp",       Logistic,   Floats,             {Exp, Mul, Add, Div},           of([](Expr x) { return 1 / (exp(x * -1) + 1); })},
    {"logistic_by_tanh",      Logistic,   Floats | Quantized, {Tanh, Mul, Add},               of([](Expr x) { return tanh(x * 0.5) * 0.5 + 0.5; })},
    {"maximum_by_select",     Maximum,    Floats,             {SelectV2, Greater},            float_extreme_by_select},
    {"float_mean_by_sum",           Mean,       Floats,             {Sum, Div},                     float_mean_by_sum},
    {"minimum_by_select",     Minimum,    Floats,             {SelectV2, Less},               float_extreme_by_select},
    {"neg_by_mul",            Neg,        Floats | Quantized, {Mul},                          of([](Expr x) { return x * -1; }), Clamps},
    {"pow_by_mul",            Pow,        Quantized,          {Mul},                          pow_by_mul},
    {"pow_by_exp",            Pow,        Quantized,          {Exp, Log, Mul},                of([](Expr a, Expr b) { return exp(log(a) * b); }), OfPositive},
    {"pow_by_exponent",       Pow,        Floats,             {Mul, Div, Exp, Log},           pow_by_exponent, Clamps},
    {"prelu_by_relu",         Prelu,      Quantized,          {Relu, Minimum, Mul, Add},      of([](Expr x, Expr slope) { return relu(x) + minimum(x, 0) * slope; })},
    {"prelu_by_select",       Prelu,      Plain,              {SelectV2, Less, Mul},          of([](Expr x, Expr slope) { return select(x < 0, x * slope, x); }), OneWay},
    {"reduce_max_by_pool",    ReduceMax,  Quantized,          {MaxPool2D},                    reduce_max_by_pool},
    {"reduce_min_by_max",     ReduceMin,  Plain,              {ReduceMax, Neg},               min_by_max, OneWay},
    {"relu_0_to_1_by_clamp",  Relu0To1,   Plain,              {Minimum, Relu},                of([](Expr x) { return minimum(1, relu(x)); }), OneWay},
    {"relu_0_to_1_by_relu",   Relu0To1,   Quantized,          {Minimum, Relu},                of([](Expr x) { return relu(minimum(x, 1)); })},
    {"relu6_by_minimum",      Relu6,      Floats,             {Minimum, Relu},                of([](Expr x) { return minimum(6, relu(x)); })},
    {"relu6_by_mul",          Relu6,      Quantized,          {Mul},                          activation_by_mul},
    {"relu_by_maximum",       Relu,       Floats,             {Maximum},                      of([](Expr x) { return maximum(0, x); })},
    {"relu_by_mul",           Relu,       Quantized,          {Mul},                          activation_by_mul},
    {"relu_n1_to_1_by_clamp", ReluN1To1,  Plain,              {Maximum, Minimum},             of([](Expr x) { return clamped(x, -1, 1); }), OneWay},
    {"relu_n1_to_1_by_mul",   ReluN1To1,  Quantized,          {Mul},                          activation_by_mul},
    {"rope_by_halves",        Rope,       Plain,              {Mul, Add, Neg},                rope_by_halves, OneWay},
    {"rsqrt_by_sqrt",         Rsqrt,      Floats,             {Sqrt, Div},                    of([](Expr x) { return 1 / sqrt(x); })},
    {"sign_by_comparing",     Sign,       Plain,              {Greater, Less, Sub},           sign_by_comparing, OneWay},
    {"softmax_by_exp",        Softmax,    Floats,             {ReduceMax, Sub, Exp, Sum, Div}, softmax_by_exp},
    {"sqrt_by_product",       Sqrt,       Quantized,          {Rsqrt, Mul},                   of([](Expr x) { return x * rsqrt(x); }), OfPositive},
    {"sqrt_by_rsqrt",         Sqrt,       Floats,             {Rsqrt, Div},                   of([](Expr x) { return 1 / rsqrt(x); })},
    {"square_by_mul",         Square,     Plain | Quantized,  {Mul},                          of([](Expr x) { return x * x; }), OneWay},
    {"squared_difference_by_sub", SquaredDifference, Plain | Quantized, {Sub, Square},        of([](Expr a, Expr b) { return square(a - b); }), OneWay},
    {"sub_by_add",            Sub,        Floats | Quantized, {Add, Mul},                     of([](Expr a, Expr b) { return a + b * -1; })},
    {"tanh_by_logistic",      Tanh,       Floats | Quantized, {Logistic, Mul, Add},           of([](Expr x) { return sigmoid(x * 2) * 2 + -1; })},
  };
  // clang-format on
  return table;
}

}  // namespace
}  // namespace formulas

namespace {

using Note = Decomposition::Note;
using Rows = std::vector<const Decomposition*>;

Rows rows_where(const std::function<bool(const Decomposition&)>& test) {
  Rows rows;
  for (const Decomposition& row : formulas::decomposition_table()) {
    if (test(row)) rows.push_back(&row);
  }
  return rows;
}

/// Breadth first: each round builds only on the rounds before it, so no route has a cycle.
Rows shortest_routes(const Rows& rows, const std::vector<Op>& taken) {
  Rows routes;
  for (std::set<Op> reached(taken.begin(), taken.end()), before; before != reached;) {
    before = reached;
    for (const Decomposition* row : rows) {
      const auto is_reached = [&](Op op) { return before.contains(op); };
      if (is_reached(row->op) || !std::ranges::all_of(row->builds, is_reached)) continue;
      reached.insert(row->op);
      routes.push_back(row);
    }
  }
  return routes;
}

Rows reversible_float_rows(Infinities infinities) {
  return rows_where([&](const Decomposition& row) {
    const bool loses_infinities = row.note == Note::Clamps && infinities == Infinities::Restored;
    return (row.types & Decomposition::Floats) != 0 && row.note != Note::OneWay && !loses_infinities;
  });
}

Rows shortest_float_routes(const Target& target, Infinities infinities) {
  return shortest_routes(reversible_float_rows(infinities),
                         ops_where([&](const OpInfo& row) { return target.takes(row.op, DType::F32); }));
}

bool computes_in_float32(const Value& result) {
  return result.type.dtype == DType::F32 && !result.producer->is_quantized();
}

Rule rule_of(const Decomposition& row) {
  const auto is_valid = [types = row.types](const Value& result) {
    return (types &
            (is_float(result.producer->inputs[0]->type.dtype) ? Decomposition::Floats : Decomposition::Integers)) != 0;
  };
  return {row.name, m_op(row.op).where(is_valid), row.rewrite};
}

}  // namespace

std::vector<const Decomposition*> quantized_routes(const Target& target, DType dtype) {
  return shortest_routes(
      rows_where([](const Decomposition& row) { return (row.types & Decomposition::Quantized) != 0; }),
      ops_where([&](const OpInfo& row) { return target.takes_quantized(row.op, dtype); }));
}

Rules arithmetic_decompositions() {
  Rules rules;
  for (const Decomposition& row : formulas::decomposition_table()) {
    if (row.note == Note::OneWay) rules.push_back(rule_of(row));
  }
  return rules;
}

Rule decomposition_named(std::string_view name) {
  return rule_of(*rows_where([&](const Decomposition& row) { return row.name == name; }).at(0));
}

Rule quantized_decomposition_named(std::string_view name) {
  Rule rule = decomposition_named(name);
  rule.pattern = m_op(rule.pattern.ops());
  return rule;
}

Rules float_routes(const Target& target, Infinities infinities) {
  Rules rules;
  for (const Decomposition* row : shortest_float_routes(target, infinities))
    rules.push_back({row->name, m_op(row->op).where(computes_in_float32), row->rewrite});
  return rules;
}

std::string missing_routes(const Target& target, const Node& node) {
  if (node.outputs.empty() || !computes_in_float32(*node.output()) || target.takes(node.op, DType::F32)) return "";
  const Rows usable = shortest_float_routes(target, Infinities::NotYetRestored);
  std::vector<std::string> needs;
  for (const Decomposition* row : reversible_float_rows(Infinities::NotYetRestored)) {
    std::vector<Op> missing = row->builds;
    std::erase_if(missing, [&](Op part) {
      return target.takes(part, DType::F32) || std::ranges::count(usable, part, &Decomposition::op) > 0;
    });
    if (row->op == node.op && !missing.empty()) needs.push_back(fmt::format("{}", fmt::join(missing, " and ")));
  }
  return needs.empty() ? "" : fmt::format(", and a route around it needs {}", fmt::join(needs, ", or "));
}

}  // namespace circlet
