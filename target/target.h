#pragma once

// What a runtime or an NPU compiler takes, as data. target_file.h reads it from a file.

#include <array>
#include <bit>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "ir/ops/normalization.h"
#include "ir/ops/quantization_rules.h"
#include "support/file_format.h"
#include "target/constraints.h"

namespace circlet {

/// Element types. A quantized one counts apart from the plain integer in which it is stored.
class TypeSet {
 public:
  constexpr TypeSet() = default;
  static constexpr TypeSet plain(DType dtype) {
    return TypeSet(uint64_t{1} << (static_cast<int>(dtype) - lowest_number));
  }
  static constexpr TypeSet quantized(DType dtype) { return TypeSet(plain(dtype).bits_ << 32); }

  constexpr TypeSet operator|(TypeSet other) const { return TypeSet(bits_ | other.bits_); }
  constexpr TypeSet without(TypeSet other) const { return TypeSet(bits_ & ~other.bits_); }
  constexpr bool operator==(const TypeSet&) const = default;
  /// The first of its types that is quantized, if there is one.
  std::optional<DType> quantized_dtype() const {
    if (bits_ >> 32 == 0) return std::nullopt;
    return static_cast<DType>(std::countr_zero(bits_ >> 32) + lowest_number);
  }
  bool has(const Type& type) const {
    return is_known(type.dtype) && (bits_ & (type.quantization ? quantized : plain)(type.dtype).bits_) != 0;
  }

 private:
  static constexpr int lowest_number = static_cast<int>(DType::Q8_0);

  constexpr explicit TypeSet(uint64_t bits) : bits_(bits) {}
  uint64_t bits_ = 0;
};

/// What shares a scale in a tensor of weights.
enum class Granularity : uint8_t { Tensor, Channel, Block };

Granularity granularity_of(const Type& type);

/// The types that one quantized kernel takes together. An empty set allows any.
struct TypeSignature {
  TypeSet data, weights, bias, result;
  /// The finest that the weights may have. Blocks exclude the others, as they have kernels of their own.
  Granularity granularity = Granularity::Tensor;

  bool matches(const Node& node) const;
};

/// What a target takes of one operator.
struct Support {
  /// Of the operands that carry data (see `is_data_operand`), and of a CAST's result.
  TypeSet types;
  int64_t min_rank = 0, max_rank = rank_limit;
  /// If there are any, they and not `types` judge a quantized node.
  std::vector<TypeSignature> signatures = {};
};

using OperatorTable = std::map<Op, Support>;

struct Measure;

/// The values that a measure of a node may have (see limits.h).
struct Bound {
  const Measure* measure;
  double max;
  /// Empty for all up to `max`.
  std::vector<double> choices = {};
};

/// A node beyond it is rewritten, or else left to the CPU if the target has one.
struct Limit {
  std::string name;
  std::vector<Op> ops = {};
  /// Of the node's data. An empty set stands for all.
  TypeSet types = {};
  std::vector<Bound> bounds = {};
  /// It does not hold for a node that is within all bounds of one of these.
  std::vector<std::vector<Bound>> exceptions = {};
};

/// How much of a model is quantized.
enum class QuantizedPart : uint8_t { Nothing, Weights, Activations };

/// A program of a target's toolchain that takes less than the target does. Legalization avoids what it lacks where an
/// exact form exists. The rest is written all the same, with a notice.
struct Tool {
  std::string name;
  /// Only those that it takes on fewer types.
  OperatorTable operators;
  std::vector<const Constraint*> constraints;
  /// It reads only the models of which at least this much is quantized.
  QuantizedPart reads = QuantizedPart::Nothing;
  /// Ends the notice of what it lacks for a quantized model.
  std::string advice = {};
};

/// How a normalization is written.
enum class NormForm : uint8_t {
  Primitives,
  /// INSTANCE_NORM or RMS_NORM where one fits as it stands, otherwise primitives.
  Fitting,
  InstanceNorm,
  BatchedInstanceNorm,
  RmsNorm,
  /// The one operator of its kind, CUSTOM or not.
  Whole,
};

struct NormPolicy {
  /// In the order of NormKind.
  std::array<NormForm, 5> forms = {};
  /// Whether the output goes to a runtime as it is, and not to a later run of Circlet.
  bool is_final = false;
  /// Whether a tiny epsilon outside the root moves inside, so that INSTANCE_NORM or RMS_NORM can hold it.
  bool moves_epsilon_inside = false;

  NormForm form_of(NormKind kind) const { return forms[static_cast<size_t>(kind)]; }
};

/// What the quantizer must know of a target besides the types of its operators.
struct QuantizationScheme {
  /// For the layers that list no signatures of their own.
  std::vector<TypeSignature> signatures = {};
  /// The real values that the result of a bounded function covers, where they are not LiteRT's.
  std::map<std::pair<Op, DType>, Interval> fixed_ranges = {};
  /// Whether int8 activations have the zero point 0.
  bool is_symmetric = false;
  /// Whether each element of a norm's or a PRELU's parameter has a scale of its own.
  bool scales_each_parameter = false;
  /// Whether an ONNX file stores activations without a sign. They have the same real values as those of the IR.
  bool is_unsigned = false;
};

// What a target may ask for beyond its constraints, by the key of its file. Most are passes of the same name.
constexpr auto workaround_names = std::to_array<std::string_view>(
    {"cast_float16_outputs", "copy_shared_operands", "defer_shapes", "give_if_an_argument", "guard_special_values",
     "keep_to_litert_kernels", "keep_wide_factors_signed", "protect_read_tensors"});
constexpr auto optimization_names = std::to_array<std::string_view>(
    {"fuse_rope", "fuse_upsampling", "merge_sibling_layers", "merge_strided_pixels", "optimize_for_onert"});
constexpr auto notice_names = std::to_array<std::string_view>({"report_extreme_constants", "report_slow_convolutions"});

struct CostModel;

struct Target {
  /// As the user gave it.
  std::string name;
  OperatorTable operators;
  std::vector<const Constraint*> constraints = {};
  std::vector<Limit> limits = {};
  std::vector<Tool> tools = {};
  NormPolicy norms = {};
  QuantizationScheme scheme = {};
  /// What an NPU leaves to its host: these operators, and all that compute in these types.
  std::vector<Op> cpu_operators = {};
  TypeSet cpu_types = {};
  /// Null if its file states none.
  std::shared_ptr<const CostModel> costs = {};
  /// Whether there is such a host, which then also runs what is beyond the `limits`.
  bool has_cpu = false;
  /// What runs on that host, if it is known.
  std::shared_ptr<const Target> cpu_runtime = {};
  /// The operators that give the largest float where the result should be infinite.
  std::vector<Op> saturating_ops = {};
  /// The names of its workarounds, optimizations and notices.
  std::set<std::string_view> requests = {};
  /// Those that it was read from, unless it is built in.
  std::vector<std::string> files = {};

  /// What a graph's input or output may be, behind a CAST.
  TypeSet port_types = {};
  int64_t max_port_rank = rank_limit;
  /// Of every tensor but a graph's input or output behind a RESHAPE.
  int64_t max_rank = rank_limit;
  /// Of every tensor but a graph's input or output that is only reshaped, sliced or concatenated.
  int64_t max_dimension = element_limit;
  /// What a file is written as if its name does not say.
  Format format = Format::Circle;
  bool needs_static_shapes = false;
  bool takes_grouped_convolutions = false;
  bool takes_empty_inputs = true;
  /// Whether it reads weights that lie behind the FlatBuffer, as they do above 2 GiB.
  bool takes_large_files = true;
  /// Whether operators that Circlet does not model pass. In Circle, ONE's compiler must also import them.
  bool takes_opaque = false;
  /// The names of those that pass although the others do not.
  std::vector<std::string> opaque_names = {};
  /// Whether --O0 leaves Erf as a CUSTOM operator.
  bool takes_unoptimized_erf = false;

  /// Whether a decoder gets the ports and signatures that LiteRT-LM calls.
  bool has_litert_lm_ports = false;

  /// Null if it lacks the operator.
  const Support* row(Op op) const;
  /// The `cpu_runtime`, if the operator runs there in any form.
  const Target* runtime_of(Op op) const;
  bool takes(Op op, DType dtype) const;
  bool takes_quantized(Op op, DType dtype) const;
  bool wants(std::string_view request) const { return requests.contains(request); }
  /// For an operator with the rule FixedRange.
  Quantization fixed_quantization(Op op, DType dtype) const;
  int64_t max_rank_of(Op op) const;
  bool limits_dimensions() const { return max_dimension < element_limit; }
  bool is_too_long(const Dim& dim) const { return dim.is_static() && dim.value() > max_dimension; }

  /// Whether it gives a tensor's memory away after the last kernel that reads it, although the tensor is still an
  /// output, or an operand of IF or WHILE.
  bool overwrites_read_outputs() const { return wants("protect_read_tensors"); }
  /// Whether it infers shapes before it runs, and has limits on those that it cannot (see deferred_shapes.h).
  bool needs_output_shapes_first() const { return wants("defer_shapes"); }
};

/// The target with float32 beside each quantized type: what it takes of a model that is yet to be quantized.
Target before_quantization(Target target);

}  // namespace circlet
