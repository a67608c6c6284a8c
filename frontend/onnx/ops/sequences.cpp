// The operators on sequences, which are all resolved at compile time.
#include "frontend/onnx/builders/sequences.h"

#include "frontend/onnx/builders/dims.h"
#include "frontend/onnx/lowering.h"
#include "frontend/onnx/scope.h"

namespace circlet::from_onnx {
namespace {

std::vector<Expr> read_items(Call& call) { return items_of(call.import(), call.input(0)); }

/// The position that an optional input gives, which must be below `limit`.
int64_t read_position(Call& call, size_t index, int64_t length, int64_t limit) {
  const Expr given = call.optional_input(index);
  const auto position = given ? static_cast<int64_t>(given.scalar()) : limit - 1;
  require(-length <= position && position < limit, "a sequence of {} items has no position {}", length, position);
  return position < 0 ? position + length : position;
}

Expr lower_sequence_empty(Call& call) {
  call.ignore({"dtype"});
  return make_sequence(call.import(), {});
}

Expr lower_sequence_at(Call& call) {
  const std::vector<Expr>& items = items_of(call.import(), call.input(0));
  return items[read_position(call, 1, std::ssize(items), std::ssize(items))];
}

Expr lower_sequence_insert(Call& call) {
  std::vector<Expr> items = read_items(call);
  items.insert(items.begin() + read_position(call, 2, std::ssize(items), std::ssize(items) + 1), call.input(1));
  return make_sequence(call.import(), std::move(items));
}

Expr lower_sequence_erase(Call& call) {
  std::vector<Expr> items = read_items(call);
  items.erase(items.begin() + read_position(call, 1, std::ssize(items), std::ssize(items)));
  return make_sequence(call.import(), std::move(items));
}

Expr lower_sequence_length(Call& call) {
  return call.builder().scalar(static_cast<double>(read_items(call).size()), DType::I64);
}

Expr lower_split_to_sequence(Call& call) {
  constexpr int64_t max_items = 4096;
  const Expr x = call.input(0), given = call.optional_input(1);
  const int64_t axis = call.integer("axis", 0);
  const bool keeps_axis = call.flag("keepdims", true) || given;
  if (given && given.rank() > 0) return make_sequence(call.import(), split_by_lengths(x, axis, given));
  const int64_t length = x.dim(axis).value(), step = given ? given.ints().at(0) : 1;
  require(step > 0, "it splits into parts of {}", step);
  require<Unsupported>(length / step <= max_items, "it makes more than {} items", max_items);
  std::vector<Expr> items;
  for (int64_t begin = 0; begin < length; begin += std::min(step, length)) {
    const Expr item = slice(x, axis, begin, begin + std::min(step, length - begin));
    items.push_back(keeps_axis ? item : squeeze(item, {axis}));
  }
  return make_sequence(call.import(), std::move(items));
}

Expr lower_concat_from_sequence(Call& call) {
  std::vector<Expr> items = read_items(call);
  const int64_t axis = call.get<int64_t>("axis");
  if (call.flag("new_axis"))
    std::ranges::transform(items, items.begin(), [&](Expr item) { return unsqueeze(item, {axis}); });
  return concat(items, axis);
}

}  // namespace

Lowerings sequence_lowerings() {
  constexpr std::string_view constant_position = "A constant position.";
  return {
      {"ConcatFromSequence", lower_concat_from_sequence},
      {"SequenceAt", lower_sequence_at, constant_position},
      {"SequenceConstruct", [](Call& call) { return make_sequence(call.import(), call.inputs()); }},
      {"SequenceEmpty", lower_sequence_empty},
      {"SequenceErase", lower_sequence_erase, constant_position},
      {"SequenceInsert", lower_sequence_insert, constant_position},
      {"SequenceLength", lower_sequence_length},
      {"SplitToSequence", lower_split_to_sequence,
       "A list of lengths, or a constant length on a static dimension. At most 4,096 items."},
  };
}

}  // namespace circlet::from_onnx
