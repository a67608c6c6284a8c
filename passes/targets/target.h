#pragma once

// What a destination takes, as data, and the one function that judges a node by it.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/model.h"
#include "passes/engine/rule.h"
#include "passes/options.h"

namespace circlet {

/// Element types. A quantized one counts apart from the plain integer in which it is stored.
class TypeSet {
 public:
  constexpr TypeSet() = default;
  static constexpr TypeSet plain(DType dtype) { return TypeSet(uint64_t{1} << static_cast<int>(dtype)); }
  static constexpr TypeSet quantized(DType dtype) { return TypeSet(plain(dtype).bits_ << 32); }

  constexpr TypeSet operator|(TypeSet other) const { return TypeSet(bits_ | other.bits_); }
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
  int64_t most_rank = max_rank;
  int64_t least_rank = 0;
};

/// A way to use an operator that a target rejects or, worse, computes wrongly.
struct Trap {
  std::vector<Op> ops;
  /// Completes "the target does not take ...".
  std::string_view what;
  bool (*catches)(const Node&);
  /// Null where the operator is spelled with others instead.
  Rewrite (*remedy)(const Match&) = nullptr;
};

struct Target {
  std::string_view name;
  std::vector<Support> rows;
  std::vector<Trap> traps;
  /// Part of the clean-up: they rewrite what it takes into what it runs faster.
  Rules fast_forms = {};
  /// What a graph's input or output may be, behind a CAST.
  TypeSet port_types;
  int64_t most_port_rank = max_rank;
  /// Of every tensor but a graph's input or output behind a RESHAPE.
  int64_t most_rank = max_rank;
  bool needs_static_shapes = false;
  /// Whether it gives an output's memory away after the last operator that reads it.
  bool overwrites_read_outputs = false;
  /// Whether it must know the size of each output before it runs, from the sizes of the inputs.
  bool sizes_outputs_first = false;
  /// Whether operators without a row pass, if ONE's compiler imports them.
  bool takes_opaque = false;

  /// Null if it lacks the operator.
  const Support* row(Op op) const;
  bool takes(Op op, DType dtype) const;
  int64_t most_rank_of(Op op) const;
};

/// Throws if there is no target of the name in `options`.
Target target_for(const Options& options);

struct Objection {
  enum class Kind : uint8_t { Operator, Type, Rank, Form, Size };
  Kind kind;
  /// Completes "the target does not take ...".
  std::string what;
};

/// The first thing that is wrong with a node, in the order of the kinds.
std::optional<Objection> objection(const Target& target, const Node& node);

/// Whether it is an output that the target would overwrite.
bool is_endangered(const Target& target, const Output& output);

/// All that is wrong with a model as it stands: a line for each node or input, which it names.
std::vector<std::string> objections(const Target& target, const Model& model);

/// Throws Unsupported, with the objections, if there are any.
void require_legal(const Target& target, const Model& model);

}  // namespace circlet
