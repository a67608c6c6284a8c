#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/attributes.h"
#include "ir/type.h"

namespace circlet {

struct Value;

enum class Op : uint8_t {
#define CIRCLET_OP(enumerator, ...) enumerator,
#include "ir/ops.def"
#undef CIRCLET_OP
};

enum class Trait : uint8_t {
  None = 0,
  Elementwise = 1 << 0,  ///< Each result depends on one element of each operand, after broadcasting.
  Commutative = 1 << 1,
  Activates = 1 << 2,   ///< Every runtime honours its fused activation.
  Reduces = 1 << 3,     ///< (x, axes), with `keep_dims`.
  MovesData = 1 << 4,   ///< Only copies elements, so it works on any type and keeps the quantization.
  Normalizes = 1 << 5,  ///< See normalization.h.
  Custom = 1 << 6,      ///< Written as CUSTOM under its name, with its attributes in a FlexBuffer.
  Internal = 1 << 7,    ///< Must be lowered before writing.
};

/// An operator applied to operands, of which an optional one may be null.
struct Application {
  Op op;
  std::span<const Value* const> inputs;
  const Attributes& attributes;
};

struct OpInfo {
  Op op;
  std::string_view name;
  std::string_view options_table;
  size_t min_inputs;
  size_t max_inputs;
  /// Null where the operands do not determine the result types, which are then declared.
  std::vector<Type> (*infer)(const Application&);
  Trait traits;
};

std::span<const OpInfo> all_ops();
const OpInfo& info(Op op);
bool has(Op op, Trait trait);
std::optional<Op> op_named(std::string_view name);
std::string to_string(Op op);

/// Throws if there are too few or too many operands.
void check_arity(const Application& application);
/// The result types. Throws Error if the operands are invalid, and Unsupported if they are only beyond us.
std::vector<Type> infer_types(const Application& application);

}  // namespace circlet

template <>
struct fmt::formatter<circlet::Op> : circlet::FormatsAsText {};
