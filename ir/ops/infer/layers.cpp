#include "ir/ops/infer/infer.h"
#include "ir/ops/window.h"

namespace circlet::infer {
namespace {

void check_weights(const Operands& x, size_t input, size_t bias, const Dim& channels) {
  if (!x.type(1).quantization) {
    require<Unsupported>(x.type(input).dtype == x.type(1).dtype, "an input of type {} has weights of type {}",
                         x.type(input).dtype, x.type(1).dtype);
  }
  if (!x.has(bias)) return;
  require(may_equal(x.shape(bias).elements(), channels), "a bias {} does not fit {} channels", x.shape(bias), channels);
  if (!x.type(input).quantization) x.require_same_dtype(input, bias);
}

Type windowed_type(const Operands& x, const Dim& channels) {
  const Shape& input = x.shape(0, 4);
  const auto [down, across] = windows_of(x);
  return x.type(0).with(
      {input[0], down.placements(input[1], x[attr::padding]), across.placements(input[2], x[attr::padding]), channels});
}

}  // namespace

Types fully_connected(const Operands& x) {
  require<Unsupported>(x[attr::weights_format] == 0, "shuffled weights are not supported");
  const Shape &input = x.shape(0), &weights = x.shape(1, 2);
  check_weights(x, 0, 2, weights[0]);
  const Dim rows = input.elements() / weights[1];
  const bool fits = x[attr::keep_num_dims] ? input.rank() > 0 && may_equal(input.back(), weights[1])
                                           : may_equal(rows * weights[1], input.elements());
  require(fits, "weights {} do not fit the input {}", weights, input);
  return {x.type(0).with(x[attr::keep_num_dims] ? input.with({-1}, weights[0]) : Shape{rows, weights[0]})};
}

Types batch_matmul(const Operands& x) {
  Shape lhs = x.shape(0), rhs = x.shape(1);
  const int64_t l = lhs.rank() - 2, r = rhs.rank() - 2;
  require(l >= 0 && r >= 0, "its inputs {} and {} must have rank 2 or more", lhs, rhs);
  if (!x.type(1).quantization) x.require_same_dtype(0, 1);
  if (x[attr::adjoint_lhs]) std::swap(lhs[l], lhs[l + 1]);
  if (x[attr::adjoint_rhs]) std::swap(rhs[r], rhs[r + 1]);
  require(may_equal(lhs[l + 1], rhs[r]), "matrices {} and {} do not multiply", lhs, rhs);
  return {x.type(0).with(concatenated(broadcast(lhs.part(0, l), rhs.part(0, r)), {lhs[l], rhs[r + 1]}))};
}

/// Neighbouring heads of the queries may share one head of the keys and the values.
Types attention(const Operands& x) {
  const Shape& queries = x.shape(0);
  const int64_t heads = queries.rank() - 3;
  const auto with_all_heads = [&](size_t operand) {
    const Shape& shape = x.shape(operand);
    const bool is_shared = heads >= 0 && shape.rank() == queries.rank() && shape[heads].is_static() &&
                           shape[heads] != 0 && queries[heads] / shape[heads] * shape[heads] == queries[heads];
    return Value{.type = x.type(operand).with(is_shared ? shape.with({heads}, queries[heads]) : shape)};
  };
  const Value keys = with_all_heads(1), values = with_all_heads(2);
  const Value scores{.type = batch_matmul(OpView{Op::BatchMatMul, std::array{x.inputs[0], &keys}, x.attributes})[0]};
  const Shape& shape = scores.type.shape;
  const auto batch = [](const Shape& each) { return each.part(0, std::max<int64_t>(each.rank() - 2, 0)); };
  for (const Shape& operand : {queries, keys.type.shape, values.type.shape}) {
    require<Unsupported>(batch(operand) == batch(shape), "its operands must not broadcast");
  }
  require<Unsupported>(batch(x.shape(1)) == batch(x.shape(2)), "its keys and values must have the same heads");
  require<Unsupported>(!x.has(3) || broadcast(shape, x.shape(3)) == shape, "its mask must fit the scores {}", shape);
  return batch_matmul(OpView{Op::BatchMatMul, std::array{&scores, &values}, {}});
}

Types rope(const Operands& x) {
  const Shape& input = x.shape(0);
  require<Unsupported>(x[Key<int64_t>{"mode"}] == 0, "only the mode GPT_NEOX is supported");
  require<Unsupported>(is_float(x.type(0).dtype) && input.rank() == 4 && input.back().value() % 2 == 0,
                       "its input must be floats of rank 4 with an even last dimension");
  for (const size_t table : {1, 2}) {
    x.require_same_dtype(0, table);
    require<Unsupported>(x.shape(table).rank() == 4 && x.shape(table)[3] == input[3] && fits_in(x.shape(table), input),
                         "its sines and cosines must be whole rows that broadcast against its input");
  }
  return {x.type(0)};
}

Types conv(const Operands& x) {
  const Shape& filter = x.shape(1, 4);
  const Dim& channels = x.shape(0, 4)[3];
  if (is_grouped_convolution(x)) {
    const Dim groups = channels / max(filter[3], 1);
    require<Unsupported>(groups != 0 && groups * filter[3] == channels && filter[0] / groups * groups == filter[0],
                         "the filter {} does not divide the channels of {} into groups", filter, x.shape(0));
  }
  check_weights(x, 0, 2, filter[0]);
  return {windowed_type(x, filter[0])};
}

Types depthwise_conv(const Operands& x) {
  const Shape& filter = x.shape(1, 4);
  require<Unsupported>(filter[0] == 1 && may_equal(filter[3], x.shape(0, 4)[3] * x[attr::depth_multiplier]),
                       "the filter {} does not fit the input {} and its multiplier", filter, x.shape(0));
  check_weights(x, 0, 2, filter[3]);
  return {windowed_type(x, filter[3])};
}

/// The depthwise weights and bias come first, and those of the 1x1 convolution last.
Types expanded_depthwise(const Operands& x) {
  require(x.shape(3, 4).part(1, 3).elements() == 1, "the filter {} is not 1x1", x.shape(3));
  const Value expanded{
      .type = conv(OpView{
          Op::Conv2D, std::array{x.inputs[0], x.inputs[3], x.inputs[4]}, {attr::stride_h(1), attr::stride_w(1)}})[0]};
  return depthwise_conv(OpView{Op::DepthwiseConv2D, std::array{&expanded, x.inputs[1], x.inputs[2]}, x.attributes});
}

Types transpose_conv(const Operands& x) {
  const Shape result = x.dims(0);
  const Shape &filter = x.shape(1, 4), &input = x.shape(2, 4);
  require(result.rank() == 4, "its output shape must have four dimensions");
  const auto [down, across] = windows_of(x);
  const Shape source{result[0], down.placements(result[1], x[attr::padding]),
                     across.placements(result[2], x[attr::padding]), filter[3]};
  require(may_equal(source, input) && may_equal(result[3], filter[0]), "the filter {} does not take the input {} to {}",
          filter, input, result);
  check_weights(x, 2, 3, filter[0]);
  return {x.type(2).with(result)};
}

Types pool(const Operands& x) { return {windowed_type(x, x.shape(0, 4)[3])}; }

Types resize(const Operands& x) {
  const Shape& input = x.shape(0, 4);
  const Shape size = x.dims(1);
  require(size.size() == 2 && input[1] != 0 && input[2] != 0, "it needs an image, and a height and width for it");
  return {x.type(0).with({input[0], size[0], size[1], input[3]})};
}

}  // namespace circlet::infer
