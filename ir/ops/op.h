#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/ops/attributes.h"
#include "ir/ops/signature.h"
#include "ir/types/interval.h"
#include "ir/types/type.h"

namespace circlet {

struct Value;

enum class Op : uint8_t {
#define CIRCLET_OP(enumerator, ...) enumerator,
#include "ir/ops/ops.def"
#undef CIRCLET_OP
};

enum class Trait : uint16_t {
  None = 0,
  Elementwise = 1 << 0,  ///< Each result depends on one element of each operand, after broadcasting.
  Commutative = 1 << 1,
  Activates = 1 << 2,   ///< Every runtime honours its fused activation.
  Reduces = 1 << 3,     ///< (x, axes), with `keep_dims`.
  MovesData = 1 << 4,   ///< Only copies elements, so it works on any type and keeps the quantization.
  Normalizes = 1 << 5,  ///< See normalization.h.
  Custom = 1 << 6,      ///< Written as CUSTOM under its name, with its attributes in a FlexBuffer.
  Internal = 1 << 7,    ///< Must be lowered before writing.
  Random = 1 << 8,      ///< Gives other results each time, so it is never folded or merged.
};

/// How the scale of a quantized result follows from those of the operands.
enum class QuantizationRule : uint8_t {
  Rescales,     ///< It is free, as far as a fixed-point factor reaches. A bias has the data's scale times the weights'.
  Tabulates,    ///< It is free, since the kernel looks the result up in a table.
  AnyScale,     ///< It is free, and kernels differ in how they get there.
  SameScale,    ///< Every runtime copies the integers, so it is the operand's.
  SharedScale,  ///< It is that of all operands in LiteRT, and free in ONE.
  FixedRange,   ///< The target prescribes it, since the function is bounded.
  Unscaled,     ///< The operator ignores scales.
};

/// How the elements of the first result follow from those of the data.
enum class ElementRule : uint8_t {
  Copies,       ///< It holds them all, and at most zeros besides.
  Picks,        ///< It holds some of them.
  Homogeneous,  ///< It computes others, but f(a * x) = a * f(x) for a positive a.
  Whole,        ///< It holds whole numbers.
  General,
};

/// An operator applied to operands, of which an optional one may be null.
struct OpView {
  Op op;
  std::span<const Value* const> inputs;
  const Attributes& attributes;
};

struct OpInfo {
  Op op;
  std::string_view name;
  std::string_view options_table;
  OpSignature operands;
  /// Null where the operands do not determine the result types, which are then declared.
  std::vector<Type> (*infer)(const OpView&);
  QuantizationRule quantization;
  ElementRule elements;
  /// Beyond these bounds on its operand it saturates: the result changes by less than 16 bits resolve.
  Interval sensitive_to;
  Trait traits;
};

std::span<const OpInfo> all_ops();
const OpInfo& info(Op op);
bool has(Op op, Trait trait);
/// Whether each element of its result is one of its data, or 0.
inline bool selects(Op op) { return info(op).elements <= ElementRule::Picks; }
inline bool is_homogeneous(Op op) { return info(op).elements <= ElementRule::Homogeneous; }
/// Whether its result has the scale of its data in LiteRT.
inline bool keeps_scale(Op op) {
  return info(op).quantization == QuantizationRule::SameScale || info(op).quantization == QuantizationRule::SharedScale;
}
/// The operator that computes a fused activation. Throws Unsupported for one that has none.
Op op_of(Activation activation);
std::optional<Op> op_named(std::string_view name);
std::string to_string(Op op);
std::vector<Op> ops_where(const std::function<bool(const OpInfo&)>& test);
std::vector<Op> ops_with(Trait trait);
std::vector<Op> ops_with(OperandRole role);

inline OperandRole role_of(Op op, size_t operand) { return info(op).operands[operand].role; }
/// Whether the operand holds elements of the type that the operator computes in. The others say where or how.
bool is_data_operand(Op op, size_t operand);
/// The position of the first operand with that role, which the operator must have.
size_t operand_index(Op op, OperandRole role);
inline size_t input_operand(Op op) { return operand_index(op, OperandRole::Data); }
inline size_t weights_operand(Op op) { return operand_index(op, OperandRole::Weights); }
inline size_t bias_operand(Op op) { return operand_index(op, OperandRole::Bias); }
/// Null for an operator without weights.
const OperandSpec* weights_spec(Op op);

/// Throws if there are too few or too many operands.
void check_arity(const OpView& view);
/// The result types. Throws Error if the operands are invalid, and Unsupported if Circlet cannot handle them.
std::vector<Type> infer_types(const OpView& view);

}  // namespace circlet

template <>
struct fmt::formatter<circlet::Op> : circlet::FormatsAsText {};
