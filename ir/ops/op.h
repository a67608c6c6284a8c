#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/ops/attributes.h"
#include "ir/ops/signature.h"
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
  Requantizes,  ///< It is free. A bias has the scale of the data times that of the weights.
  SameScale,    ///< Every runtime copies the integers, so it is the operand's.
  SharedScale,  ///< It is that of all operands in LiteRT, and free in ONE.
  FixedRange,   ///< The target's scheme prescribes it, since the function is bounded.
  Unscaled,     ///< The operator ignores scales.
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
  Trait traits;
};

std::span<const OpInfo> all_ops();
const OpInfo& info(Op op);
bool has(Op op, Trait trait);
std::optional<Op> op_named(std::string_view name);
std::string to_string(Op op);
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
