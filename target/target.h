#pragma once

// What a runtime or an NPU compiler takes, as data.

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "target/constraints.h"

namespace circlet {

/// Element types. A quantized one counts apart from the plain integer in which it is stored.
class TypeSet {
 public:
  constexpr TypeSet() = default;
  static constexpr TypeSet plain(DType dtype) { return TypeSet(uint64_t{1} << static_cast<int>(dtype)); }
  static constexpr TypeSet quantized(DType dtype) { return TypeSet(plain(dtype).bits_ << 32); }

  constexpr TypeSet operator|(TypeSet other) const { return TypeSet(bits_ | other.bits_); }
  constexpr bool operator==(const TypeSet&) const = default;
  bool has(const Type& type) const {
    return is_known(type.dtype) && (bits_ & (type.quantization ? quantized : plain)(type.dtype).bits_) != 0;
  }

 private:
  constexpr explicit TypeSet(uint64_t bits) : bits_(bits) {}
  uint64_t bits_ = 0;
};

/// One row of a target's table.
struct Support {
  std::vector<Op> ops;
  /// Of the operands that carry data (see `is_data_operand`), and of a CAST's result.
  TypeSet types;
  int64_t max_rank = rank_limit;
  int64_t min_rank = 0;
};

/// A program of a target's toolchain that takes less than the target does. Legalization avoids what it lacks where an
/// exact form exists. The rest is written all the same, with a notice.
struct Tool {
  std::string_view name;
  /// Only of the operators that it takes on fewer types.
  std::vector<Support> rows;
  std::vector<const Constraint*> constraints;
};

struct Target {
  std::string_view name;
  std::vector<Support> rows;
  std::vector<const Constraint*> constraints;
  std::vector<Tool> tools = {};
  /// The operators that give the largest float where the result should be infinite.
  std::vector<Op> saturating_ops = {};
  /// The names of optional passes that it wants: workarounds for its quirks, and forms that it runs faster.
  std::set<std::string> passes = {};
  /// What a graph's input or output may be, behind a CAST.
  TypeSet port_types = {};
  int64_t max_port_rank = rank_limit;
  /// Of every tensor but a graph's input or output behind a RESHAPE.
  int64_t max_rank = rank_limit;
  bool needs_static_shapes = false;
  bool takes_empty_inputs = true;
  /// Whether it gives a tensor's memory away after the last kernel that reads it, although the tensor is still an
  /// output, or an operand of IF or WHILE.
  bool overwrites_read_outputs = false;
  /// Whether it infers shapes before it runs, and has limits on those that it cannot (see deferred_shapes.h).
  bool needs_output_shapes_first = false;
  /// Whether operators without a row pass, if ONE's compiler imports them.
  bool takes_opaque = false;

  /// Null if it lacks the operator.
  const Support* row(Op op) const;
  bool takes(Op op, DType dtype) const;
  int64_t max_rank_of(Op op) const;
};

/// Throws UsageError if there is none of that name.
Target builtin_target(const std::string& name);

}  // namespace circlet
