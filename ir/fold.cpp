#include "ir/fold.h"

#include <algorithm>

#include "ir/contents.h"
#include "ir/text.h"
#include "ir/work.h"

namespace circlet {
namespace {

constexpr int64_t smallest_deferred_bytes = 64 << 10;
/// Bounds the work, and the depth of calls, behind one deferred constant.
constexpr int most_deferred_steps = 24;

bool is_foldable(const Application& application, const std::vector<Type>& results) {
  if (!info(application.op).infer) return false;
  int64_t stored = 0, made = 0;
  for (const Value* input : application.inputs) {
    if (!input) continue;
    // Folding arithmetic on quantized weights would undo their quantization.
    if (!input->constant || (input->type.quantization && !has(application.op, Trait::MovesData))) return false;
    stored += input->constant->byte_size();
  }
  for (const Type& result : results) {
    if (!result.shape.is_static()) return false;
    made += nominal_bytes(result);
  }
  const int64_t widening = application.op == Op::Cast ? 8 : 1;
  return made <= stored * widening + max_folded_growth;
}

/// Equal for equal folds. A small operand, such as an order of axes, counts by its bytes.
std::string recipe_of(const Application& application) {
  constexpr int64_t largest_spelled_bytes = 256;
  std::string recipe = to_text(application.attributes) + to_string(application.op);
  for (const Value* input : application.inputs) {
    std::string operand = input ? input->constant->identity() : "";
    if (input && input->constant->byte_size() <= largest_spelled_bytes) {
      const Tensor tensor = input->constant->load();
      operand = to_string(tensor.type());
      operand.append(reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size());
    }
    recipe += fmt::format("({}:{})", operand.size(), operand);
  }
  return recipe;
}

/// Returns whether the account covers the fold. Arithmetic on shapes, which lowerings depend on, is always covered.
bool charge(FoldAccount& account, const Application& application, const std::vector<Type>& results) {
  constexpr double trifle = 1 << 12, allowance = 1 << 27, allowance_per_byte = 64;
  double work = nominal_work(application, results);
  for (const Value* input : application.inputs) {
    if (input) work += static_cast<double>(input->constant->size() * input->constant->steps());
  }
  if (work > trifle && account.work + work > allowance + allowance_per_byte * account.given_bytes) return false;
  account.work += work;
  // The graph will count the results among its constants, but they earn nothing.
  for (const Type& result : results) account.given_bytes -= static_cast<double>(nominal_bytes(result));
  return true;
}

}  // namespace

std::optional<std::vector<Constant>> fold(const Application& application, const std::vector<Type>& results,
                                          Evaluator evaluator, FoldAccount& account) {
  if (!is_foldable(application, results) || !charge(account, application, results)) {
    const auto dims = results.size() == 1 ? symbolic_result(application, results[0]) : std::nullopt;
    if (!dims || !dims->is_static()) return std::nullopt;
    return {{Tensor::of(results[0].shape.extents(), dims->extents()).converted(results[0].dtype)}};
  }

  std::vector<std::optional<Constant>> inputs;
  int steps = 1;
  for (const Value* input : application.inputs) {
    const auto& constant = inputs.emplace_back(input ? input->constant : std::nullopt);
    if (constant) steps += constant->steps();
  }
  auto compute = [evaluator, inputs, op = application.op, attributes = application.attributes] {
    std::vector<Tensor> tensors;
    tensors.reserve(inputs.size());
    for (const std::optional<Constant>& input : inputs) tensors.push_back(input ? input->load() : Tensor());
    return evaluator(op, tensors, attributes);
  };
  if (results.size() == 1 && nominal_bytes(results[0]) >= smallest_deferred_bytes && steps <= most_deferred_steps) {
    return {{Constant(
        results[0].dtype, results[0].shape.extents(), [compute] { return compute()[0]; }, steps,
        recipe_of(application))}};
  }
  const std::vector<Tensor> tensors = compute();
  return std::vector<Constant>(tensors.begin(), tensors.end());
}

}  // namespace circlet
