#pragma once

// What each operand of an operator is for. The rows of ops.def say it once, and all other code asks here.

#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>

namespace circlet {

enum class OperandRole : uint8_t {
  Data,       ///< Elements that the operator computes on or moves.
  Weights,    ///< Coefficients of a linear map from the channels of the data to those of the result.
  Bias,       ///< One number for each channel of the result, added to it.
  Bound,      ///< A number that determines both the elements and the shape of the result, as in RANGE.
  Argument,   ///< Handed on to a subgraph, or to an operator that the IR does not model.
  Condition,  ///< Booleans that choose between other operands.
  Indices,    ///< Positions of elements.
  Dims,       ///< Integers that determine the shape of the result: a shape, pads, or the bounds of a slice.
  Axes,       ///< Numbers of axes.
};

struct OperandSpec {
  OperandRole role = OperandRole::Data;
  bool is_optional = false;
  /// Stands for any number of operands, even none. Only the last can.
  bool is_variadic = false;
  /// For weights: the axes that run over the channels of the result and of the data. A depthwise filter has one.
  int output_axis = 0, input_axis = 0;
};

class OpSignature {
 public:
  constexpr OpSignature(std::initializer_list<OperandSpec> operands) {
    for (const OperandSpec& operand : operands) operands_.at(size_++) = operand;
  }

  constexpr bool is_variadic() const { return operands_[size_ - 1].is_variadic; }
  constexpr size_t max_operands() const { return is_variadic() ? SIZE_MAX : size_; }
  constexpr size_t min_operands() const {
    size_t count = size_;
    while (count > 0 && (operands_[count - 1].is_optional || operands_[count - 1].is_variadic)) --count;
    return count;
  }
  /// `operand` must be below `max_operands`.
  constexpr const OperandSpec& operator[](size_t operand) const {
    return operands_[operand < size_ ? operand : size_ - 1];
  }
  /// The position of the first operand with that role.
  constexpr std::optional<size_t> find(OperandRole role) const {
    for (size_t operand = 0; operand < size_; ++operand) {
      if (operands_[operand].role == role) return operand;
    }
    return std::nullopt;
  }

 private:
  std::array<OperandSpec, 6> operands_ = {};
  size_t size_ = 0;
};

/// The words of the column "operands".
namespace operand_specs {
inline constexpr OperandSpec Data{OperandRole::Data}, Bias{OperandRole::Bias}, Bound{OperandRole::Bound};
inline constexpr OperandSpec Argument{OperandRole::Argument}, Condition{OperandRole::Condition};
inline constexpr OperandSpec Indices{OperandRole::Indices}, Dims{OperandRole::Dims}, Axes{OperandRole::Axes};

constexpr OperandSpec Weights(int output_axis, int input_axis) {
  return {.role = OperandRole::Weights, .output_axis = output_axis, .input_axis = input_axis};
}
constexpr OperandSpec Optional(OperandSpec operand) {
  operand.is_optional = true;
  return operand;
}
constexpr OperandSpec Variadic(OperandSpec operand) {
  operand.is_variadic = true;
  return operand;
}
}  // namespace operand_specs

}  // namespace circlet
