#include "backend/circle/equal_constants.h"

#include "backend/circle/constant_loader.h"
#include "ir/types/constant_views.h"
#include "support/text.h"

namespace circlet::circle_writer {
namespace {

size_t hash_of_bytes(std::span<const std::byte> bytes) { return std::hash<std::string_view>()(as_text(bytes)); }

size_t hash_of_sample(std::span<const std::byte> bytes) {
  constexpr size_t pieces = 16, piece_bytes = 64;
  if (bytes.size() <= pieces * piece_bytes) return hash_of_bytes(bytes);
  size_t hash = 0;
  for (size_t i = 0; i < pieces; ++i)
    hash = hash * 31 + hash_of_bytes(bytes.subspan(bytes.size() / pieces * i, piece_bytes));
  return hash;
}

/// Small constants cost little to read twice. So does a table with a few constants of its size: a size that many have
/// is that of the layers' weights.
std::vector<const Value*> likely_duplicates(const Model& model) {
  constexpr int64_t max_small_bytes = 16 << 10;
  constexpr size_t max_tied = 4;
  std::map<int64_t, std::vector<const Value*>> by_size;
  std::unordered_set<int64_t> table_sizes;
  std::unordered_set<std::string> listed;
  for (const Graph& graph : model.graphs) {
    for (const Node* node : graph.nodes()) {
      for (const Value* operand : node->inputs) {
        if (!operand || !operand->constant) continue;
        const int64_t bytes = operand->constant->byte_size();
        if (listed.insert(storage_of(*operand->constant)).second) by_size[bytes].push_back(operand);
        if (node->op == Op::Gather && operand == node->inputs[0]) table_sizes.insert(bytes);
      }
    }
  }
  std::vector<const Value*> likely;
  for (const auto& [bytes, values] : by_size) {
    if (values.size() > 1 && (bytes <= max_small_bytes || (table_sizes.contains(bytes) && values.size() <= max_tied)))
      likely.insert(likely.end(), values.begin(), values.end());
  }
  return likely;
}

}  // namespace

EqualConstants::EqualConstants(const Model& model) {
  for (const Value* value : likely_duplicates(model)) add(*value, loaded(value));
}

bool EqualConstants::add(const Value& value, const Tensor& data) {
  // A variable is written to when the model runs.
  const bool is_variable = value.form() == Passthrough::Form::Variable;
  if (is_variable || !seen_.insert(storage_of(*value.constant)).second) return false;
  const std::span<const std::byte> bytes = data.bytes();
  // A table of GGML blocks may also be read as bytes.
  const DType dtype = is_ggml(value.type.dtype) ? DType::U8 : value.type.dtype;
  auto& [unhashed, by_hash] = lookalikes_[{dtype, std::ssize(bytes), hash_of_sample(bytes)}];
  if (!unhashed && by_hash.empty()) {
    unhashed = &value;
    return false;
  }
  const auto merges_into = [&](const Value& original, const Tensor& earlier) {
    if (as_text(earlier.bytes()) != as_text(bytes)) return false;
    originals_.emplace(storage_of(*value.constant), storage_of(*original.constant));
    return true;
  };
  if (unhashed) {
    const Tensor earlier = loaded(unhashed);
    if (merges_into(*unhashed, earlier)) return true;
    by_hash.emplace(hash_of_bytes(earlier.bytes()), std::exchange(unhashed, nullptr));
  }
  const size_t hash = hash_of_bytes(bytes);
  for (auto [entry, end] = by_hash.equal_range(hash); entry != end; ++entry) {
    if (merges_into(*entry->second, loaded(entry->second))) return true;
  }
  by_hash.emplace(hash, &value);
  return false;
}

std::string EqualConstants::storage(const Value& value) const {
  const std::string own = storage_of(*value.constant);
  const auto original = originals_.find(own);
  return original == originals_.end() ? own : original->second;
}

}  // namespace circlet::circle_writer
