// The quantization operators, ONNX Runtime's included. Each works on floats between DEQUANTIZE and QUANTIZE;
// passes/quantization/ turns those into quantized operators.
#include <cmath>

#include "frontend/onnx/builders/dims.h"
#include "frontend/onnx/lowering.h"
#include "frontend/onnx/scope.h"

namespace circlet::from_onnx {
namespace {

QuantizationTracker& tracker_of(Call& call) { return call.import().quantization; }

/// The scale at input `index` and the zero point after it, for a tensor like x that is stored as `stored`.
QuantParams params_at(Call& call, size_t index, Expr x, DType stored, int64_t axis = 1) {
  const Expr scale = call.input(index), zero_point = call.optional_input(index + 1);
  return params_along(axis, x.rank(), scale, zero_point, zero_point ? zero_point.dtype() : stored);
}

Expr real_of(Call& call, Expr x, const QuantParams& params) {
  require(params.zero_point.dtype() == x.dtype(), "a zero point {} does not fit {}", params.zero_point.type(),
          x.type());
  return tracker_of(call).dequantize(x, params);
}

/// The dequantized values for the three inputs from `index` on: integers, a scale and a zero point.
Expr real_at(Call& call, size_t index, int64_t axis = 1) {
  const Expr x = call.input(index);
  return real_of(call, x, params_at(call, index + 1, x, x.dtype(), axis));
}

/// Quantizes a result by the scale at input `index`, into the type of the input `like` unless there is a zero point.
Expr result_at(Call& call, size_t index, Expr real, size_t like = 0) {
  return tracker_of(call).quantize(real, params_at(call, index, real, call.input(like).dtype()));
}

/// The quantization parameters of QuantizeLinear and DequantizeLinear: per tensor, per axis or per block.
QuantParams linear_params(Call& call, Expr x, DType stored) {
  const int64_t axis = call.integer("axis", 1), block = call.integer("block_size", 0);
  require(block >= 0, "block_size is {}", block);
  QuantParams params = params_at(call, 1, x, stored, axis);
  for (Expr* parameter : {&params.scale, &params.zero_point}) {
    if (block > 0 && parameter->rank() > 0) {
      const Expr along = reshape(positions(x, resolve_axis(axis, x.rank())), {x.dim(axis)}, {x});
      *parameter = gather(*parameter, apply(Op::FloorDiv, along, static_cast<double>(block)), axis);
    }
    require(may_equal(broadcast(x.shape(), parameter->shape()), x.shape()), "a scale or zero point {} does not fit {}",
            parameter->shape(), x.shape());
  }
  return params;
}

Expr lower_quantize(Call& call) {
  call.ignore({"saturate", "precision"});
  const Expr x = cast(call.input(0), DType::F32);
  const int64_t asked = call.integer("output_dtype", 0);
  return tracker_of(call).quantize(x, linear_params(call, x, asked == 0 ? DType::U8 : dtype_numbered(asked)));
}

std::vector<float> floats_of(Expr constant) {
  const std::vector<double> values = constant.tensor().to_doubles();
  return {values.begin(), values.end()};
}

/// Empty unless the input is such weights.
Expr dequantized_weight_blocks(Call& call) {
  const Expr x = call.input(0), scale = call.input(1), zero_point = call.optional_input(2);
  const int64_t block_size = call.integer("block_size", 0), axis = call.integer("axis", 1);
  const bool is_constant = x.is_constant() && scale.is_constant() && (!zero_point || zero_point.is_constant());
  if (block_size <= 0 || !is_constant || !is_integer(x.dtype()) || byte_width(x.dtype()) > 1 ||
      x.shape().elements() == 0)
    return {};
  Quantization blocks{floats_of(scale), zero_point ? zero_point.ints() : Ints{0}, resolve_axis(axis, x.rank()),
                      block_size};
  const bool fits = scale.shape() == Shape(blocks.block_counts(x.shape().extents())) &&
                    (!zero_point || zero_point.type() == x.type().with(scale.shape()));
  return fits ? dequantized_blocks(call.builder(), *x.value()->constant, std::move(blocks)) : Expr();
}

/// B is [N, blocks, bytes of a block]. The zero points are packed alike, with each row starting on a byte.
Expr lower_matmul_n_bits(Call& call) {
  call.ignore({"accuracy_level"});
  const int64_t depth = call.get<int64_t>("K"), units = call.get<int64_t>("N"), bits = call.integer("bits", 4),
                block_size = call.get<int64_t>("block_size");
  require<Unsupported>(bits == 4 || bits == 8, "weights of {} bits are not supported", bits);
  require(depth > 0 && units > 0 && block_size >= 2 && block_size <= element_limit,
          "K, N and block_size must be positive");
  check_limits(Ints{units, depth});
  const int64_t blocks = (depth + block_size - 1) / block_size;
  const DType dtype = bits == 4 ? DType::U4 : DType::U8;
  const auto codes_in = [&](Expr bytes, int64_t stored, int64_t used) {
    require<Unsupported>(bytes.is_constant() && bytes.dtype() == DType::U8,
                         "its weights and zero points must be constant bytes");
    const int64_t row_bytes = packed_size(dtype, stored);
    require(bytes.shape().elements() == Dim(units) * row_bytes, "{} does not hold {} rows of {} codes", bytes.type(),
            units, stored);
    return Constant(dtype, {units, used}, [=, packed = *bytes.value()->constant] {
      const Tensor all = packed.load();
      const Tensor rows = bits == 4 ? unpack(dtype, {units, 2 * row_bytes}, all.bytes()) : all;
      Tensor codes(dtype, {units, used});
      for (int64_t row = 0; row < units; ++row)
        std::copy_n(&rows.bytes()[row * (rows.size() / units)], used, &codes.bytes()[row * used]);
      return codes;
    });
  };
  const Expr zero_points = call.optional_input(3);
  Quantization parameters{
      floats_of(call.input(2)),
      zero_points ? codes_in(zero_points, blocks, blocks).load().to_ints() : Ints{int64_t{1} << (bits - 1)}, 1,
      block_size};
  require(std::ssize(parameters.scales) == units * blocks, "it needs {} scales", units * blocks);
  const Expr weights =
      dequantized_blocks(call.builder(), codes_in(call.input(1), blocks * block_size, depth), std::move(parameters));
  const Expr x = call.input(0), bias = call.optional_input(5);
  return x.rank() == 1 ? squeeze(fully_connected(unsqueeze(x, {0}), weights, bias), {0})
                       : fully_connected(x, weights, bias);
}

Expr lower_dequantize(Call& call) {
  call.ignore({"output_dtype"});
  if (const Expr weights = dequantized_weight_blocks(call)) return weights;
  const Expr x = call.input(0);
  return real_of(call, x, linear_params(call, x, x.dtype()));
}

/// The integers, their scale and their zero point.
std::vector<Expr> dynamically_quantized(Expr x) {
  const Expr all = reshape(x, {x.shape().elements()});
  const Expr low = minimum(reduce(Op::ReduceMin, all, {0}, false), 0);
  const Expr high = maximum(reduce(Op::ReduceMax, all, {0}, false), 0);
  const Expr range = high - low, is_flat = equal(range, 0), scale = select(is_flat, 1, range / 255);
  const Expr zero_point = nearest_integers(-low / scale, x.builder().scalar(0, DType::U8));
  return {nearest_integers(x / scale, zero_point), scale, zero_point};
}

/// A MatMul or a Conv on integers: which axes of its operands their parameters run along.
struct IntegerProduct {
  std::string_view op;
  int64_t lhs_axis, rhs_axis;

  Expr operator()(Call& call, const std::vector<Expr>& operands) const { return call.lower_as(op, operands); }
  /// How many products each result adds up.
  Dim terms(Expr rhs) const {
    return op == "Conv" ? rhs.shape().part(1, rhs.rank()).elements() : rhs.dim(rhs.rank() > 1 ? -2 : 0);
  }
  /// A parameter of the right operand, in a shape that broadcasts against the result.
  Expr per_result_channel(Expr parameter) const {
    return op == "Conv" && parameter.rank() > 1 ? squeeze(parameter, {1}) : parameter;
  }
};
constexpr IntegerProduct integer_matmul{"MatMul", -2, -1}, integer_conv{"Conv", 1, 0};

/// Circle multiplies only floats, which hold whole numbers up to 2^24. So the left operand goes in digit by digit,
/// in a base so small that no sum gets there.
Expr exact_product(Call& call, const IntegerProduct& product, Expr lhs, Expr lhs_zero, Expr rhs, Expr rhs_zero) {
  constexpr int64_t max_dynamic_terms = 16384, max_terms = (1 << 24) / 255;
  require(byte_width(lhs.dtype()) == 1 && byte_width(rhs.dtype()) == 1, "it takes integers of 8 bits");
  const int64_t terms = product.terms(rhs).is_static() ? product.terms(rhs).value() : max_dynamic_terms;
  require<Unsupported>(2 * terms <= max_terms, "a sum of {} products is not supported", terms);
  int bits = 8;
  while (terms << bits > max_terms) bits /= 2;
  const Expr weights = steps_of(rhs, rhs_zero);
  Expr rest = steps_of(lhs, lhs_zero), total;
  for (int place = 0; place < 8; place += bits) {
    const Expr higher = place + bits < 8 ? floor(rest * std::ldexp(1.0, -bits)) : Expr();
    const Expr digit = higher ? rest - higher * (1 << bits) : rest;
    const Expr part = cast(product(call, {digit, weights}), DType::I32);
    total = total ? total + part * (1 << place) : part;
    rest = higher;
  }
  return total;
}

template <const IntegerProduct& product>
Expr lower_integer_product(Call& call) {
  const Expr lhs = call.input(0), rhs = call.input(1), one = call.builder().scalar(1);
  const QuantParams left = params_along(product.lhs_axis, lhs.rank(), one, call.optional_input(2), lhs.dtype());
  const QuantParams right = params_along(product.rhs_axis, rhs.rank(), one, call.optional_input(3), rhs.dtype());
  return exact_product(call, product, lhs, left.zero_point, rhs, right.zero_point);
}

/// What ONNX Runtime's optimizer makes of a MatMulInteger with the scales and the bias after it.
Expr scaled_integer_product(Call& call, Expr lhs, const QuantParams& left, Expr rhs_scale, Expr rhs_zero, Expr bias) {
  const Expr rhs = call.input(1);
  const QuantParams right = params_along(-1, rhs.rank(), rhs_scale, rhs_zero, rhs.dtype());
  const Expr sums = exact_product(call, integer_matmul, lhs, left.zero_point, rhs, right.zero_point);
  return affine(cast(sums, DType::F32), left.scale * right.scale, bias);
}

Expr lower_dynamic_quantize_matmul(Call& call) {
  const std::vector<Expr> lhs = dynamically_quantized(call.input(0));
  return scaled_integer_product(call, lhs[0], {lhs[1], lhs[2]}, call.input(2), call.optional_input(3),
                                call.optional_input(4));
}

Expr lower_matmul_integer_to_float(Call& call) {
  const Expr lhs = call.input(0);
  const QuantParams left = params_along(-2, lhs.rank(), call.input(2), call.optional_input(4), lhs.dtype());
  return scaled_integer_product(call, lhs, left, call.input(3), call.optional_input(5), call.optional_input(6));
}

/// The scale of an int32 bias is the product of the scales of the two operands.
Expr real_bias(Call& call, Expr bias, Expr lhs_scale, Expr rhs_scale) {
  if (!bias) return {};
  const Expr step = lhs_scale * call.builder().add(Op::Reshape, {rhs_scale, call.builder().ints({-1})});
  return cast(bias, DType::F32) * step;
}

template <const IntegerProduct& product>
Expr lower_qlinear_product(Call& call) {
  const Expr lhs = call.input(0), rhs = call.input(3), bias = product.op == "Conv" ? call.optional_input(8) : Expr();
  const QuantParams left = params_at(call, 1, lhs, lhs.dtype(), product.lhs_axis);
  const QuantParams right = params_at(call, 4, rhs, rhs.dtype(), product.rhs_axis);
  std::vector<Expr> reals{real_at(call, 0, product.lhs_axis), real_at(call, 3, product.rhs_axis)};
  if (bias) reals.push_back(real_bias(call, bias, left.scale, right.scale));
  const Expr real = product(call, reals);
  const QuantParams params = params_at(call, 6, real, lhs.dtype());

  Expr sums = exact_product(call, product, lhs, left.zero_point, rhs, right.zero_point);
  if (bias) sums = sums + unsqueeze(bias, iota(1, real.rank() - 1));
  const Expr factor = left.scale * product.per_result_channel(right.scale) / params.scale;
  const Expr steps = reshape_like(cast(sums, DType::F32) * factor, real);
  return tracker_of(call).note(nearest_integers(steps, params.zero_point), real, params);
}

Expr lower_qgemm(Call& call) {
  const Expr a = real_at(call, 0), b = real_at(call, 3, call.flag("transB") ? 0 : 1);
  const Expr lhs_scale = call.input(1) * call.number("alpha", 1);
  const Expr y = call.lower_as("Gemm", {a, b, real_bias(call, call.optional_input(6), lhs_scale, call.input(4))});
  return call.optional_input(7) ? result_at(call, 7, y) : y;
}

Expr qlinear_unary(Call& call, std::string_view op) {
  return result_at(call, 3, call.lower_as(op, {real_at(call, 0)}));
}

Expr qlinear_binary(Call& call, Op op) {
  const Expr a = real_at(call, 0), b = real_at(call, 3);
  return result_at(call, 6, apply(op, a, b));
}

Expr qlinear_pool(Call& call, std::string_view op) {
  const Expr x = real_at(call, 0);
  const Ints perm = call.flag("channels_last") ? move_axis(-1, 1, x.rank()) : iota(0, x.rank());
  return result_at(call, 3, transpose(call.lower_as(op, {transpose(x, perm)}), inverse(perm)));
}

Expr lower_qlinear_softmax(Call& call) {
  const Expr x = real_at(call, 0);
  const int64_t axis = resolve_axis(call.integer("axis", -1), x.rank());
  if (call.get<int64_t>("opset") >= 13) return result_at(call, 3, softmax(x, axis));
  const Shape rows = concatenated(x.shape().part(0, axis), {x.shape().part(axis, x.rank()).elements()});
  return result_at(call, 3, reshape_like(softmax(reshape(x, rows)), x));
}

Expr lower_qlinear_concat(Call& call) {
  std::vector<Expr> parts;
  for (size_t index = 2; call.optional_input(index); index += 3) parts.push_back(real_at(call, index));
  return result_at(call, 0, concat(parts, call.get<int64_t>("axis")), 2);
}

Expr lower_qlinear_where(Call& call) {
  const Expr if_true = real_at(call, 1), if_false = real_at(call, 4);
  return result_at(call, 7, select(call.input(0), if_true, if_false), 1);
}

}  // namespace

Lowerings quantized_lowerings() {
  constexpr std::string_view whole_bytes = "Integers of 8 bits or more, or constants of 4 bits.";
  constexpr std::string_view short_sums = "At most 32,896 products a sum, or 16,384 if their number is dynamic.";
  return {
      {"ConvInteger", lower_integer_product<integer_conv>, short_sums},
      {"DequantizeLinear", lower_dequantize, whole_bytes},
      {"DynamicQuantizeLinear", [](Call& call) { return dynamically_quantized(call.input(0)); }},
      {"MatMulInteger", lower_integer_product<integer_matmul>, short_sums},
      {"QLinearConv", lower_qlinear_product<integer_conv>, short_sums},
      {"QLinearMatMul", lower_qlinear_product<integer_matmul>, short_sums},
      {"QuantizeLinear", lower_quantize, whole_bytes},
      {"com.microsoft.DequantizeLinear", lower_dequantize, whole_bytes},
      {"com.microsoft.DynamicQuantizeMatMul", lower_dynamic_quantize_matmul, short_sums},
      {"com.microsoft.MatMulIntegerToFloat", lower_matmul_integer_to_float, short_sums},
      {"com.microsoft.MatMulNBits", lower_matmul_n_bits,
       "Constant weights of 4 or 8 bits, with integer zero points and no g_idx."},
      {"com.microsoft.QGemm", lower_qgemm},
      {"com.microsoft.QLinearAdd", [](Call& call) { return qlinear_binary(call, Op::Add); }},
      {"com.microsoft.QLinearAveragePool", [](Call& call) { return qlinear_pool(call, "AveragePool"); }},
      {"com.microsoft.QLinearConcat", lower_qlinear_concat},
      {"com.microsoft.QLinearGlobalAveragePool", [](Call& call) { return qlinear_pool(call, "GlobalAveragePool"); }},
      {"com.microsoft.QLinearLeakyRelu", [](Call& call) { return qlinear_unary(call, "LeakyRelu"); }},
      {"com.microsoft.QLinearMul", [](Call& call) { return qlinear_binary(call, Op::Mul); }},
      {"com.microsoft.QLinearSigmoid", [](Call& call) { return qlinear_unary(call, "Sigmoid"); }},
      {"com.microsoft.QLinearSoftmax", lower_qlinear_softmax},
      {"com.microsoft.QLinearWhere", lower_qlinear_where},
      {"com.microsoft.QuantizeLinear", lower_quantize, whole_bytes},
  };
}

}  // namespace circlet::from_onnx
