#include "passes/forms/forms.h"

#include "ir/types/constant_views.h"
#include "passes/engine/algebra.h"
#include "passes/legalize/operands.h"

namespace circlet {
namespace {

Rewrite as_pointwise_convolution(const Match& m, int64_t block) {
  const Value& weights = *m.root().inputs[1];
  const int64_t units = m.input(1).dim(0).value(), depth = m.input(1).dim(1).value();
  const int64_t elements = m.result().shape().elements().value();
  if (!weights.constant || !weights.is_modeled() || elements <= units * block) return {};
  const int64_t rows = elements / units, line = (block + 1) / 2, width = rows % line == 0 ? line : rows;
  const Expr image = reshape(m.input(0), {1, rows / width, width, depth});
  const Expr filter =
      m.builder().constant(view_of(*weights.constant, {units, 1, 1, depth}), weights.type.quantization, weights.name);
  const Node convolution{Op::Conv2D,
                         {image.value(), filter.value(), m.root().input(2)},
                         {attr::padding(Padding::Valid), attr::stride_h(1), attr::stride_w(1),
                          attr::activation(m.root().attributes[attr::activation])}};
  return as_result(m,
                   m.builder().add_declared(convolution, {m.result().type().with(image.shape().with({3}, units))})[0]);
}

Rewrite on_the_image(const Match& m) {
  std::vector<Expr> operands = m.inputs();
  std::optional<Shape> image;
  for (Expr& x : operands) {
    if (x.is_constant() && x.rank() <= 1) continue;
    const Node* reshaped = defining_op(x.value(), Op::Reshape);
    if (!reshaped || x.shape() != m.result().shape() || x.rank() == 0) return {};
    x = m.builder()(reshaped->inputs[0]);
    if (!image) image = x.shape();
    if (x.rank() != 4 || x.dim(3) != m.result().dim(-1) || x.shape() != image) return {};
  }
  return image && m.root().is_quantized() ? as_result(m, reapplied(m, operands)[0]) : Expr();
}

Rewrite behind_a_copy(const Match& m) {
  const Node* padding = m.root().inputs[0]->producer;
  if (!padding || padding->op != Op::Pad || !m.input(0).type().quantization || byte_width(m.input(0).dtype()) > 1)
    return {};
  std::vector<Expr> operands = m.inputs();
  Builder& builder = m.builder();
  const Expr image = builder(padding->inputs[0]);
  const Expr one = builder.constant(Tensor::of<int32_t>({}, {1}).converted(image.dtype()), shared({{1}, {0}}));
  const Expr copy = builder.add_declared({Op::Mul, {image.value(), one.value()}}, {image.type()})[0];
  operands[0] = builder.add_like(*padding, {copy, builder(padding->inputs[1])}, padding->attributes)[0];
  return reapplied(m, operands);
}

}  // namespace

Rule mean_as_sum() {
  return {"mean_as_sum", m_op(Op::Mean), [](const Match& m) -> Rewrite {
            const auto count = static_cast<double>(gathered(m.input(0).shape(), axes_of(m)).elements().value());
            return reduce(Op::Sum, m.input(0), axes_of(m), m.root().attributes[attr::keep_dims]) * (1 / count);
          }};
}

Rule reduce_larger_halves() {
  return {"reduce_larger_halves", m_any_op({Op::ReduceMax}), [](const Match& m) -> Rewrite {
            constexpr int64_t shortest = 2;
            const Expr x = m.input(0);
            const int64_t last = x.rank() - 1, length = x.dim(last).value(), half = length / 2;
            if (axes_of(m) != Ints{last} || length <= shortest) return {};
            return reapplied(m, {maximum(slice(x, last, 0, length - half), slice(x, last, half, length)), m.input(1)});
          }};
}

Rule convolve_rows(int64_t block) {
  return {"convolve_rows", m_any_op({Op::FullyConnected}),
          [=](const Match& m) { return as_pointwise_convolution(m, block); }};
}

Rule stay_an_image() { return {"stay_an_image", m_any_op(ops_with(Trait::Elementwise)), on_the_image}; }

Rule copy_input_image() { return {"copy_input_image", m_any_op({Op::Conv2D}), behind_a_copy}; }

}  // namespace circlet
