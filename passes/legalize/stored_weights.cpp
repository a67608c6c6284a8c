#include "passes/legalize/stored_weights.h"

#include <cmath>

#include "ir/build/op_builders.h"
#include "ir/build/quantized.h"
#include "ir/ops/pinned.h"
#include "passes/qdq/qdq.h"
#include "target/legality.h"

namespace circlet {
namespace {

bool is_in_blocks(const Value& value) { return value.constant && granularity_of(value.type) == Granularity::Block; }

/// The same codes as another type that holds them.
Expr restored_as(Expr stored, DType dtype, const Ints& extents, Quantization quantization) {
  const Constant codes = *stored.value()->constant;
  const auto make = [=] { return codes.load().converted(dtype).reshaped(extents); };
  const std::string key = fmt::format("{}{}({})", dtype, extents, codes.identity());
  return stored.builder().constant(Constant(dtype, extents, make, codes.steps() + 1, key),
                                   shared(std::move(quantization)));
}

/// XNNPACK takes no others.
bool are_positive(const std::vector<float>& scales) {
  return std::ranges::all_of(scales, [](float scale) { return scale > 0; });
}

Rewrite multiply_by_blocks(const Match& m, const Target& target) {
  const Expr stored = quantized_source(m.input(1));
  const Quantization& given = *stored.type().quantization;
  const int64_t depth = stored.dim(1).value();
  if (given.axis != 1 || !given.is_symmetric() || given.block_size % ggml_block_size != 0 ||
      depth % given.block_size != 0)
    return {};
  const std::vector<float> halves = rounded_to_halves(given.scales);
  if (!std::ranges::all_of(halves, [](float scale) { return std::isfinite(scale); })) return {};
  for (const DType dtype : {bit_width(stored.dtype()) == 4 ? DType::Q4_0 : DType::Q8_0, stored.dtype()}) {
    if (!is_ggml(dtype) && !are_positive(halves)) continue;
    Quantization blocks{{}, {0}, 1, is_ggml(dtype) ? ggml_block_size : given.block_size};
    for (const float scale : halves)
      blocks.scales.insert(blocks.scales.end(), given.block_size / blocks.block_size, scale);
    const Expr weights = restored_as(stored, dtype, stored.shape().extents(), std::move(blocks));
    Rewrite rewrite = m.builder().add(Op::FullyConnected, {m.input(0), weights, m.input(2)}, m.root().attributes);
    if (!takes_types(target, *rewrite.results[0].value()->producer)) continue;
    rewrite.remark = {Remark::Kind::Notice,
                      {},
                      fmt::format("weights in blocks keep their codes as {}, with scales in float16. The target's "
                                  "kernels round the data of those layers to 8 bits",
                                  dtype)};
    return rewrite;
  }
  return {};
}

/// Each block becomes a row with a scale of its own.
Rewrite dequantize_blocks_as_rows(const Match& m) {
  const Expr stored = m.input(0);
  const Quantization& given = *stored.type().quantization;
  if (given.axis != stored.rank() - 1 || stored.dim(-1).value() % given.block_size != 0)
    return quantizer::dequantized_constant(stored);
  Quantization rows{given.scales, given.zero_points};
  rows.zero_points.resize(rows.scales.size(), rows.zero_points[0]);
  const DType dtype = bit_width(stored.dtype()) == 4 ? DType::I4 : DType::I8;
  const Ints extents{std::ssize(rows.scales), given.block_size};
  if (are_positive(rows.scales))
    return reshape(dequantized(restored_as(stored, dtype, extents, std::move(rows))), stored.shape());
  // The codes cannot be negated, since the lowest has no opposite. So a MUL applies the scales.
  const Expr scales = m.builder().constant(Tensor::of({extents[0], 1}, rows.scales));
  std::ranges::fill(rows.scales, 1.0F);
  return reshape(dequantized(restored_as(stored, dtype, extents, std::move(rows))) * scales, stored.shape());
}

/// The real numbers that some bytes stand for, by a table with one for each byte.
Expr looked_up(Expr bytes, const std::function<float(int)>& meaning) {
  std::vector<float> table(UINT8_MAX + 1);
  for (int byte = 0; byte <= UINT8_MAX; ++byte) table[byte] = meaning(byte);
  return gather(bytes.builder().constant(Tensor::of({std::ssize(table)}, table)), bytes, 0);
}

/// A float16 number is linear in its low byte. This is what one step of that adds, for each high byte.
float step_of_half(int high) { return std::ldexp(high >= 128 ? -1.0F : 1.0F, std::max(high >> 2 & 31, 1) - 25); }
float base_of_half(int high) {
  const int implicit_bit = (high >> 2 & 31) > 0 ? 4 : 0;
  return step_of_half(high) * static_cast<float>((implicit_bit + (high & 3)) << 8);
}

/// Gathers the rows of a table of Q8_0 as bytes, and decodes them. The file then holds the blocks once, for this and
/// for a layer that multiplies by them.
Rewrite gather_bytes_of_blocks(const Match& m, const Target& target) {
  const Expr table = m.input(0), indices = m.input(1);
  if (table.dtype() != DType::Q8_0 || table.rank() != 2 || m.root().attributes[attr::axis] != 0 ||
      !target.takes_quantized(Op::Gather, DType::U8))
    return {};
  const Constant codes = *table.value()->constant;
  const int64_t rows = codes.extents()[0], block_bytes = packed_size(DType::Q8_0, ggml_block_size);
  const Ints extents{rows, codes.byte_size() / rows};
  const auto make = [codes, extents, blocks = table.type().quantization] {
    return pack(codes.load(), blocks.get()).reshaped(extents);
  };
  const Constant stored(DType::U8, extents, make, codes.steps() + 1, "bytes of " + codes.identity());
  const Expr picked = dequantized(gather(m.builder().constant(stored, shared({{1}, {0}})), indices, 0));
  const Expr bytes = reshape(picked, {picked.shape().elements() / block_bytes, block_bytes});
  const Expr low = slice(bytes, 1, 0, 1), high = cast(slice(bytes, 1, 1, 2), DType::I32);
  const Expr scales = looked_up(high, base_of_half) + looked_up(high, step_of_half) * low;
  const auto as_signed = [](int byte) { return static_cast<float>(static_cast<int8_t>(byte)); };
  return reshape(looked_up(cast(slice(bytes, 1, 2, {}), DType::I32), as_signed) * scales, m.result().shape(),
                 {indices});
}

/// For weights that came in a file for another target.
Rewrite dequantize_before_use(const Match& m) {
  std::vector<Expr> operands = m.inputs();
  for (Expr& operand : operands) operand = operand && is_in_blocks(*operand.value()) ? dequantized(operand) : operand;
  return m.builder().add(m.root().op, operands, m.root().attributes);
}

Rewrite widen_to_bytes(const Match& m) {
  std::vector<Expr> operands = m.inputs();
  const auto narrow = std::ranges::find_if(
      operands, [](Expr x) { return x && x.is_constant() && is_packed(x.dtype()) && x.type().quantization; });
  if (narrow == operands.end()) return {};
  *narrow = restored_as(*narrow, unpacked(narrow->dtype()), narrow->shape().extents(), *narrow->type().quantization);
  return m.builder().add_like(m.root(), operands, m.root().attributes);
}

Rewrite split_ggml_product(const Match& m) {
  const Attributes& attributes = m.root().attributes;
  const Expr product = m.builder().add(Op::FullyConnected, {m.input(0), m.input(1)},
                                       attributes.with(attr::activation(Activation::None)));
  return activate(affine(product, {}, m.input(2)), attributes[attr::activation]);
}

}  // namespace

Rules stored_weight_rules(const Target& target) {
  const auto held = std::make_shared<const Target>(target);
  const auto is_illegal = [held](const Value& result) {
    const std::optional<Violation> violation = find_violation(*held, *result.producer);
    return violation && violation->kind == Violation::Kind::Type;
  };
  const auto reads_blocks = [](const Value& result) {
    return std::ranges::any_of(result.producer->inputs, [](const Value* x) { return x && is_in_blocks(*x); });
  };
  const auto has_stored_weights = [](const Value& result) {
    const Node* source = result.producer->inputs[1]->producer;
    return source && source->op == Op::Dequantize && is_in_blocks(*source->inputs[0]) &&
           !result.producer->is_quantized() && result.type.dtype == DType::F32;
  };
  const auto is_extended = [held](const Value& result) {
    const Constraint* bare = &constraint_named("bare_ggml_products");
    return std::ranges::count(held->constraints, bare) > 0 && bare->forbids(*result.producer);
  };
  return {{"multiply_by_blocks", m_any_op({Op::FullyConnected}).where(has_stored_weights),
           [held](const Match& m) { return multiply_by_blocks(m, *held); }},
          {"split_ggml_product", m_any_op({Op::FullyConnected}).where(is_extended), split_ggml_product},
          {"gather_bytes_of_blocks", m_any_op({Op::Gather}).where(reads_blocks).where(is_illegal),
           [held](const Match& m) { return gather_bytes_of_blocks(m, *held); }},
          {"dequantize_before_use", m_any_op({Op::FullyConnected, Op::Gather}).where(reads_blocks).where(is_illegal),
           dequantize_before_use},
          {"widen_to_bytes",
           m_any_op(concatenated(ops_with(OperandRole::Weights), {Op::Dequantize})).where([=](const Value& result) {
             return !reads_blocks(result) && is_illegal(result);
           }),
           widen_to_bytes}};
}

Rule dequantize_blocks() { return {"dequantize_blocks", dequantizing(is_in_blocks), dequantize_blocks_as_rows}; }

bool store_half_weights(Graph& graph, PassContext& /*context*/) {
  constexpr int64_t min_elements = 1024;
  Builder builder(graph, nullptr);
  bool changed = false;
  for (const Node* node : graph.nodes()) {
    for (const Value* operand : std::vector(node->inputs)) {
      if ((!node->is_pure() && !is_pinned(*node)) || !operand || !operand->is_used() || !operand->constant ||
          operand->type.dtype != DType::F32 || !operand->is_modeled())
        continue;
      const Constant wide = *operand->constant;
      if (wide.size() < min_elements) continue;
      if (const Tensor values = wide.load(); !identical(values.converted(DType::F16).converted(DType::F32), values))
        continue;
      builder.set_scope(operand->name, node->origins);
      graph.replace(operand, quantizer::stored_as_halves(builder(operand)).value());
      changed = true;
    }
  }
  return changed;
}

}  // namespace circlet
