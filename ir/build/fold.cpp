#include "ir/build/fold.h"

#include <algorithm>

#include "ir/analysis/constants.h"
#include "ir/analysis/cost.h"
#include "ir/text/printer.h"
#include "support/text.h"

namespace circlet {
namespace {

constexpr int64_t smallest_deferred_bytes = 64 << 10;
/// Bounds the work, and the depth of calls, behind one deferred constant.
constexpr int max_deferred_steps = 24;

int64_t total_bytes(const std::vector<Type>& types) {
  int64_t bytes = 0;
  for (const Type& type : types) bytes += nominal_bytes(type);
  return bytes;
}

bool is_foldable(const OpView& view, const std::vector<Type>& results) {
  if (!info(view.op).infer || has(view.op, Trait::Random)) return false;
  if (view.op == Op::Gather && is_ggml(view.inputs[0]->type.dtype)) return false;
  int64_t stored = 0;
  for (const Value* input : view.inputs) {
    if (!input) continue;
    // Folding arithmetic on quantized weights would undo their quantization.
    if (!input->constant || (input->type.quantization && !has(view.op, Trait::MovesData))) return false;
    stored += input->constant->byte_size();
  }
  if (!std::ranges::all_of(results, &Shape::is_static, &Type::shape)) return false;
  const int64_t widening = view.op == Op::Cast ? 8 : 1;
  return total_bytes(results) <= stored * widening + max_folded_growth;
}

/// Equal for equal folds. A small operand, such as a permutation, counts by its bytes.
std::string cache_key_of(const OpView& view) {
  constexpr int64_t max_inline_bytes = 256;
  std::string cache_key = to_text(view.attributes) + to_string(view.op);
  for (const Value* input : view.inputs) {
    std::string operand = input ? input->constant->identity() : "";
    if (input && input->constant->byte_size() <= max_inline_bytes) {
      const Tensor tensor = input->constant->load();
      operand = to_string(tensor.type());
      operand += as_text(tensor.bytes());
    }
    cache_key += fmt::format("({}:{})", operand.size(), operand);
  }
  return cache_key;
}

/// The work of a fold, if the budget covers it. Arithmetic on shapes, which lowerings depend on, is always covered.
std::optional<double> affordable_work(const FoldBudget& budget, const OpView& view, const std::vector<Type>& results) {
  constexpr double threshold = 1 << 12, allowance = 1 << 27, allowance_per_byte = 64;
  double work = nominal_work(view, results);
  for (const Value* input : view.inputs) {
    if (input) work += static_cast<double>(input->constant->size() * input->constant->steps());
  }
  if (work > threshold && budget.work + work > allowance + allowance_per_byte * budget.given_bytes) return std::nullopt;
  return work;
}

std::vector<Constant> folded(const OpView& view, const std::vector<Type>& results, Evaluator evaluator) {
  std::vector<std::optional<Constant>> inputs;
  int steps = 1;
  for (const Value* input : view.inputs) {
    const auto& constant = inputs.emplace_back(input ? input->constant : std::nullopt);
    if (constant) steps += constant->steps();
  }
  auto compute = [evaluator, inputs, op = view.op, attributes = view.attributes] {
    std::vector<Tensor> tensors;
    tensors.reserve(inputs.size());
    for (const std::optional<Constant>& input : inputs) {
      const bool is_only_copied = op == Op::Transpose && tensors.empty();
      tensors.push_back(!input ? Tensor() : is_only_copied ? input->load_unaligned() : input->load());
    }
    return evaluator(op, tensors, attributes);
  };
  if (results.size() == 1 && nominal_bytes(results[0]) >= smallest_deferred_bytes && steps <= max_deferred_steps) {
    return {Constant(
        results[0].dtype, results[0].shape.extents(), [compute] { return compute()[0]; }, steps, cache_key_of(view))};
  }
  const std::vector<Tensor> tensors = compute();
  return {tensors.begin(), tensors.end()};
}

}  // namespace

std::optional<std::vector<Constant>> fold(const OpView& view, const std::vector<Type>& results, Evaluator evaluator,
                                          FoldBudget& budget, GrowthBudget* growth) {
  if (const auto work = is_foldable(view, results) ? affordable_work(budget, view, results) : std::nullopt) {
    const int64_t made = total_bytes(results);
    const bool counts = growth && growth->counts(view, made);
    if (counts && !growth->charge(view, made, cache_key_of(view))) return std::nullopt;
    budget.work += *work;
    // The graph will count the results among its constants, but they earn nothing.
    budget.given_bytes -= static_cast<double>(made);
    std::vector<Constant> constants = folded(view, results, evaluator);
    if (counts) growth->record(constants);
    return constants;
  }
  const auto dims = results.size() == 1 ? symbolic_result(view, results[0]) : std::nullopt;
  if (!dims || !dims->is_static()) return std::nullopt;
  return {{Tensor::of(results[0].shape.extents(), dims->extents()).converted(results[0].dtype)}};
}

}  // namespace circlet
