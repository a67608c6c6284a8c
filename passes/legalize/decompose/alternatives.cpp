// Decompositions of the operators that every built-in target has, and a target file may lack. Some undo others, so each
// lists what it builds, and only those on a shortest route to the target's own operators are used.
#include <algorithm>
#include <numbers>

#include "passes/layout/permutations.h"
#include "passes/legalize/operands.h"
#include "passes/legalize/patterns.h"

namespace circlet {
namespace {

/// x * P(X <= x) is x * (1 + tanh(g(x))) / 2, or x * logistic(2 * g(x)). This is g.
Expr gelu_argument(const Match& m) {
  const Expr x = m.input(0);
  if (!m.root().attributes[attr::approximate]) return atanh_of_erf(x * (1 / std::numbers::sqrt2));
  const double slope = std::sqrt(2 / std::numbers::pi);
  return x * (x * x * (0.044715 * slope) + slope);
}

/// Far below 0, the probability may be a rounding error and not 0, which must not be multiplied by a huge x.
Expr gelu_factor(const Match& m) { return maximum(-6, m.input(0)); }

Rewrite gelu_by_logistic(const Match& m) { return gelu_factor(m) * sigmoid(gelu_argument(m) * 2); }
Rewrite gelu_by_tanh(const Match& m) { return gelu_factor(m) * (tanh(gelu_argument(m)) * 0.5 + 0.5); }

Rewrite leaky_relu_by_relu(const Match& m) {
  return relu(m.input(0)) + minimum(0, m.input(0)) * m.root().attributes[attr::alpha];
}

Rewrite float_mean_by_sum(const Match& m) {
  const Expr x = m.input(0), count = sizes_of(m.builder(), {gathered(x.shape(), axes_of(m)).elements()}, {x});
  return reduce(Op::Sum, x, axes_of(m), m.root().attributes[attr::keep_dims]) / cast(reshape(count, {}), DType::F32);
}

/// Runtimes pass a NaN on only from the second operand.
Rewrite float_extreme_by_select(const Match& m) {
  const Expr a = m.input(0), b = m.input(1);
  return select(m.root().op == Op::Maximum ? a > b : a < b, a, b);
}

Rewrite sub_by_add(const Match& m) { return m.input(0) + m.input(1) * -1; }

/// The matrices of x, each as a tensor of rank 2, in the order of a batch that x is broadcast to.
std::vector<Expr> matrices_of(Expr x, const Shape& batch) {
  const Shape own = x.shape().part(0, x.rank() - 2).widened(batch.rank());
  const int64_t count = own.elements().value();
  std::vector<Expr> distinct = split(reshape(x, {x.dim(-2) * count, x.dim(-1)}), 0, count);
  std::vector<Expr> matrices;
  for (int64_t i = 0; i < batch.elements().value(); ++i) {
    int64_t index = 0;
    for (int64_t axis = 0; axis < batch.rank(); ++axis) {
      const int64_t stride = batch.part(axis + 1, batch.rank()).elements().value(), size = own[axis].value();
      index = index * size + i / stride % size;
    }
    matrices.push_back(distinct[index]);
  }
  return matrices;
}

Rewrite batch_matmul_by_fully_connected(const Match& m) {
  constexpr int64_t max_matrices = 4096;
  const Attributes& flags = m.root().attributes;
  const Expr lhs = transposed_if(flags[attr::adjoint_lhs], m.input(0));
  const Expr rhs = transposed_if(!flags[attr::adjoint_rhs], m.input(1));
  if (rhs.shape().part(0, rhs.rank() - 2).elements() == 1) {
    return as_result(m, fully_connected(lhs, reshape(rhs, {rhs.dim(-2), rhs.dim(-1)})));
  }
  const Shape batch = m.result().shape().part(0, m.result().rank() - 2);
  const int64_t count = batch.elements().value();
  require<Unsupported>(count > 0 && count <= max_matrices, "it takes 1 to {} matrices, not {}", max_matrices, count);
  std::vector<Expr> products = matrices_of(lhs, batch);
  const std::vector<Expr> weights = matrices_of(rhs, batch);
  for (int64_t i = 0; i < count; ++i) products[i] = fully_connected(products[i], weights[i]);
  return as_result(m, concat(products, 0));
}

Rewrite fully_connected_by_pointwise_conv(const Match& m) {
  const Expr x = m.input(0), weights = m.input(1);
  const Dim& depth = weights.dim(1);
  return as_result(m, pointwise_conv(m, reshape(x, {1, 1, x.shape().elements() / depth, depth}), weights, m.input(2)));
}

struct Alternative {
  const char* name;
  Op op;
  /// The arithmetic that it builds. RESHAPE and the like are left to fail by name.
  std::vector<Op> builds;
  std::function<Rewrite(const Match&)> rewrite;
  /// Whether it may clamp an infinity that the operator itself would pass on, and that restore_infinities looks for.
  bool clamps = false;
};

std::function<Rewrite(const Match&)> of_input(Expr (*formula)(Expr)) {
  return [formula](const Match& m) -> Rewrite { return formula(m.input(0)); };
}

/// Of two routes of one length, the first is the more accurate.
std::vector<Alternative> alternatives() {
  using enum Op;
  // clang-format off
  return {
    {"gelu_by_logistic",  Gelu,     {Logistic, Mul, Add, Maximum, Minimum}, gelu_by_logistic},
    {"gelu_by_tanh",      Gelu,     {Tanh, Mul, Add, Maximum, Minimum},     gelu_by_tanh},
    {"logistic_by_exp",   Logistic, {Exp, Mul, Add, Div},                   of_input([](Expr x) { return 1 / (exp(x * -1) + 1); })},
    {"logistic_by_tanh",  Logistic, {Tanh, Mul, Add},                       of_input([](Expr x) { return tanh(x * 0.5) * 0.5 + 0.5; })},
    {"tanh_by_logistic",  Tanh,     {Logistic, Mul, Add},                   of_input([](Expr x) { return sigmoid(x * 2) * 2 + -1; })},
    {"rsqrt_by_sqrt",     Rsqrt,    {Sqrt, Div},                            of_input([](Expr x) { return 1 / sqrt(x); })},
    {"sqrt_by_rsqrt",     Sqrt,     {Rsqrt, Div},                           of_input([](Expr x) { return 1 / rsqrt(x); })},
    {"abs_by_maximum",    Abs,      {Maximum, Neg},                         of_input([](Expr x) { return maximum(-x, x); })},
    {"relu_by_maximum",   Relu,     {Maximum},                              of_input([](Expr x) { return maximum(0, x); })},
    {"relu6_by_minimum",  Relu6,    {Minimum, Relu},                        of_input([](Expr x) { return minimum(6, relu(x)); })},
    {"leaky_relu_by_relu", LeakyRelu, {Relu, Minimum, Mul, Add},            leaky_relu_by_relu},
    {"neg_by_mul",        Neg,      {Mul},                                  of_input([](Expr x) { return x * -1; }), true},
    {"sub_by_add",        Sub,      {Add, Mul},                             sub_by_add},
    {"maximum_by_select", Maximum,  {SelectV2, Greater},                    float_extreme_by_select},
    {"minimum_by_select", Minimum,  {SelectV2, Less},                       float_extreme_by_select},
    {"softmax_by_exp",    Softmax,  {ReduceMax, Sub, Exp, Sum, Div},        softmax_by_exp},
    {"float_mean_by_sum", Mean,     {Sum, Div},                             float_mean_by_sum},
    {"batch_matmul_by_fully_connected",   BatchMatMul,    {FullyConnected}, batch_matmul_by_fully_connected},
    {"fully_connected_by_pointwise_conv", FullyConnected, {Conv2D},         fully_connected_by_pointwise_conv},
  };
  // clang-format on
}

bool computes_in_float32(const Value& result) {
  return result.type.dtype == DType::F32 && !result.producer->is_quantized();
}

/// Breadth first: each round builds only on the rounds before it, so no route has a cycle.
std::vector<Alternative> shortest_routes(const Target& target, Infinities infinities) {
  std::set<Op> reached;
  for (const auto& [op, row] : target.operators) {
    if (target.takes(op, DType::F32)) reached.insert(op);
  }
  std::vector<Alternative> routes;
  for (std::set<Op> before; before != reached;) {
    before = reached;
    for (const Alternative& route : alternatives()) {
      if (route.clamps && infinities == Infinities::Restored) continue;
      const bool is_buildable = std::ranges::all_of(route.builds, [&](Op part) { return before.contains(part); });
      if (is_buildable && reached.insert(route.op).second) routes.push_back(route);
    }
  }
  return routes;
}

}  // namespace

Rewrite softmax_by_exp(const Match& m) {
  const float beta = m.root().attributes[attr::beta];
  const Expr x = beta == 1 ? m.input(0) : m.input(0) * beta;
  const Expr powers = exp(x - reduce(Op::ReduceMax, x, {-1}));
  return powers / sum(powers, {-1});
}

Rules alternative_decompositions(const Target& target, Infinities infinities) {
  Rules rules;
  for (const Alternative& route : shortest_routes(target, infinities)) {
    rules.push_back({route.name, m_op(route.op).where(computes_in_float32), route.rewrite});
  }
  return rules;
}

std::string missing_routes(const Target& target, const Node& node) {
  if (node.outputs.empty() || !computes_in_float32(*node.output()) || target.takes(node.op, DType::F32)) return "";
  const std::vector<Alternative> usable = shortest_routes(target, Infinities::NotYetRestored);
  std::vector<std::string> needs;
  for (Alternative& route : alternatives()) {
    std::erase_if(route.builds, [&](Op part) {
      return target.takes(part, DType::F32) || std::ranges::count(usable, part, &Alternative::op) > 0;
    });
    if (route.op == node.op && !route.builds.empty())
      needs.push_back(fmt::format("{}", fmt::join(route.builds, " and ")));
  }
  return needs.empty() ? "" : fmt::format(", and a route around it needs {}", fmt::join(needs, ", or "));
}

}  // namespace circlet
